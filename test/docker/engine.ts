// These tests use only the engine of scripts/with-docker, never one that serves the machine.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { describe, it } from "vitest";

const folder = process.env.CORDON_TEST_ENGINE;
export const engine = { DOCKER_HOST: `unix://${folder}/engine.sock` };
export const IMAGES = { bare: "cordon-test/bare", node: "cordon-test/node", perl: "cordon-test/perl" };
export const REDIS = { CORDON_REDIS_IMAGE: "cordon-test/redis" };

export function withEngine(name: string, tests: () => void): void {
  if (folder && process.env.DOCKER_HOST === engine.DOCKER_HOST) describe(name, tests);
  else {
    process.stderr.write(`Skipped, with no Docker engine for tests: ${name}. Run .ci/docker as root for these.\n`);
    it.skip(name);
  }
}

export async function docker(...args: string[]): Promise<string> {
  const { stdout } = await promisify(execFile)("docker", args, { env: { PATH: process.env.PATH, ...engine } });
  return stdout.trim();
}

export const containers = async (label = "cordon.role"): Promise<string[]> =>
  (await docker("ps", "--all", "--quiet", "--filter", `label=${label}`)).split("\n").filter(Boolean);

export const inspect = async (id = "") => JSON.parse(await docker("inspect", id))[0];

/** Every container and volume in the engine. */
export const leftovers = async (): Promise<string> =>
  (await docker("ps", "--all", "--format", "{{.Names}} {{.Labels}}")) + (await docker("volume", "ls", "--quiet"));

/** For `expect.poll`, where the engine acts in its own time. */
export const PATIENT = { timeout: 60_000, interval: 200 };
