// Finds out, once for each image, whether it can be a sandbox and what else it offers.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import * as z from "zod";
import { UsageError } from "../../../core/util/errors.js";
import { oneLine } from "../../../core/util/text.js";
import { engineMessage, ensureImage } from "./client.js";
import { type Engine, startContainer } from "./containers.js";
import { TASK_USER, userAndGroup } from "./layout.js";

/** It has git, Node, Python and a C compiler. */
export const DEFAULT_IMAGE = "node:24-trixie";

const NEEDED = "git tar cat chmod cp du head ln mkdir readlink rm rmdir stat";
const CHECK_SECONDS = 60;
const CHECK = `((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 404)) || echo 'lacks bash 4.4 or later'
for name in ${NEEDED}; do type -P "$name" >/dev/null || echo "lacks $name"; done
[[ -w /tmp ]] || echo 'lacks a /tmp that all may write to'
perl -MIO::Select -MIO::Socket::INET -e 1 && echo 'relay perl'
ripgrep=$(type -P rg) && echo "ripgrep $ripgrep"
echo 'done checking'`;

/** Cached on disk. `relay` is "perl" if the image can run the relay. `ripgrep` is a path. */
const ImageFeatures = z.object({ relay: z.string().optional(), ripgrep: z.string().optional() });
type ImageFeatures = z.infer<typeof ImageFeatures>;

export interface Image extends ImageFeatures {
  name: string;
  /** Containers start from this, so a tag that moves changes nothing under a running task. */
  id: string;
  env: Record<string, string>;
  /** It has this machine's OS and CPU. */
  native: boolean;
}

/** Throws `UsageError`. */
export async function checkImage(engine: Engine, name: string, notify?: (line: string) => void) {
  const { Id: id, Os, Architecture, Config } = await ensureImage(engine.docker, name, notify);
  if (Os !== "linux") throw new UsageError(`${name} is an image for ${Os}. Choose a Linux one with --image.`);
  const file = join(engine.home, "cache", "images", `${id.replace(/\W/g, "-")}.json`);
  const features = await readFile(file, "utf8")
    .then((saved) => ImageFeatures.parse(JSON.parse(saved)))
    .catch(async () => {
      const found = await probeImage(engine, name, id);
      await mkdir(dirname(file), { recursive: true });
      await writeFile(file, JSON.stringify(found));
      return found;
    });
  const env = Object.fromEntries((Config?.Env ?? []).map((pair) => pair.split(/=(.*)/s)));
  const native = process.platform === "linux" && Architecture === process.arch.replace("x64", "amd64");
  return { name, id, env, native, ...features } satisfies Image;
}

async function probeImage(engine: Engine, name: string, id: string): Promise<ImageFeatures> {
  const lacking = (what: string) =>
    new UsageError(
      `The image ${name} lacks ${what}. A sandbox needs bash, git, tar and the usual file commands: add them, or choose another image, as with --image ${DEFAULT_IMAGE}.`,
    );
  const running = await startContainer(engine, {
    Image: id,
    Entrypoint: ["bash", "-c", CHECK],
    Cmd: [],
    User: userAndGroup(TASK_USER),
    WorkingDir: "/",
    HostConfig: { NetworkMode: "none" },
  }).catch((error: unknown) => {
    const why = engineMessage(error);
    if (/executable file.* not found/.test(why)) throw lacking("bash");
    throw new UsageError(`Docker could not start a container from ${name} (${why}). Try \`docker run ${name} true\`.`);
  });
  const timer = setTimeout(running.remove, CHECK_SECONDS * 1000);
  const lines = (await text(running.stdio).finally(running.remove)).split("\n");
  clearTimeout(timer);

  const valuesAfter = (prefix: string) =>
    lines.filter((line) => line.startsWith(prefix)).map((line) => line.slice(prefix.length));
  if (valuesAfter("done").length === 0) {
    throw new UsageError(`bash does not run in ${name}. Choose an image that was built for the engine's CPU.`);
  }
  if (valuesAfter("lacks ").length > 0) throw lacking(oneLine(valuesAfter("lacks ").join(", ")));
  return ImageFeatures.parse({ relay: valuesAfter("relay ")[0], ripgrep: valuesAfter("ripgrep ")[0] });
}
