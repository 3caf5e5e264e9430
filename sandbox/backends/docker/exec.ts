import type { Duplex } from "node:stream";
import type Docker from "dockerode";
import { SandboxDied } from "../../sandbox.js";
import { engineMessage } from "./client.js";
import { stdioOf } from "./containers.js";
import { userAndGroup } from "./layout.js";

/** Starts a program in a running container and gives its standard input and output. Too slow to do per command. */
export async function attach(container: Docker.Container, argv: string[], user: number): Promise<Duplex> {
  try {
    const exec = await container.exec({ Cmd: argv, User: userAndGroup(user), AttachStdin: true, AttachStdout: true });
    return stdioOf(await exec.start({ hijack: true, stdin: true }));
  } catch (error) {
    throw new SandboxDied(`The sandbox's container cannot be entered (${engineMessage(error)}).`);
  }
}
