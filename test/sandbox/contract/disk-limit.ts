import { expect, test } from "vitest";
import type { Site } from "../fixture.js";

/** Adds 4 MB to a file ten times a second, for half a minute. */
export const fill = (file: string) => `for i in {1..300}; do head -c 4M /dev/urandom >>${file}; sleep 0.1; done`;
export const OVER_DISK = { name: "SandboxDied", why: "because its files passed the limit of 16 MB (sandbox.disk)" };

export function diskLimit(site: Site): void {
  test("ends a sandbox that fills its workspace, home or /tmp, and spares the one beside it", async () => {
    const open = () => site.open({ resources: { diskMb: 16 } });
    const modest = await open();
    await modest.sh("head -c 8M /dev/urandom >modest.log");
    const overfill = async (file) => expect((await open()).run(fill(file))).rejects.toMatchObject(OVER_DISK);
    await Promise.all(["big.log", "~/big", "/tmp/big"].map(overfill));
    expect(await modest.sh("wc -c <modest.log")).toBe(`${8 * 2 ** 20}\n`);
  });
}
