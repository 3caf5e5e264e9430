// cordon.yaml, the repository's or the user's own.

import { existsSync } from "node:fs";
import type { Extension, ModelSettings, Resources, Service, Setup } from "../../../core/protocol/config.js";
import type { Budget } from "../../../core/protocol/grant.js";
import { userHome } from "../../../core/util/places.js";
import { formatList } from "../../../core/util/text.js";
import { readExtension } from "../extensions.js";
import { displayPath, findPaths, openData, pathFrom } from "../files.js";
import { readServers } from "../mcp.js";
import { readModels } from "../models.js";
import { repositoryGlob } from "../permissions/paths.js";
import { joinPermissions, readHost, readRules, readSandbox, readVariable } from "../permissions/rules.js";
import type { Located } from "../read/located.js";
import { FileError, quoted } from "../read/located.js";
import { validate } from "../read/validate.js";
import { isTrusted, type Scope } from "../scope.js";
import { megabytes, Settings, USUAL_CARRY } from "../settings.js";
import { realOrSame } from "../state.js";
import type { Source } from "./source.js";

export interface CordonFile extends Source, Pick<Settings, "model" | "verify" | "checks" | "image" | "compactAt"> {
  network: string[];
  env: string[];
  mounts: string[];
  carry?: string[];
  include: string[];
  budget: Budget;
  resources: Resources;
  setup?: Setup;
  services?: Service[];
  models: Record<string, ModelSettings>;
  /** The names of the models that were left out because they are not trusted. */
  modelsLeftOut: string[];
  extensions: Extension[];
}

/** Any other ignored folder could be where the user keeps secrets. */
const DEPENDENCY_FOLDERS = [
  ...USUAL_CARRY,
  ...[".tox", "bower_components", "Pods", "deps", "_build", "build", "dist", ".gradle", ".yarn"],
];

function readCarried(scope: Scope, data: Located<string>): string[] {
  const name = data.value.replace(/^(\.|\*\*)\/|\/$/g, "");
  if (/^\.{0,2}$|^\.git$|[/\\*]/.test(name)) {
    throw data.error(
      `${quoted(data.value)} is not a folder's name. Give the name alone, such as node_modules. Paths and globs go in sandbox.include.`,
    );
  }
  return DEPENDENCY_FOLDERS.includes(name) || isTrusted(scope, data, `the ignored folder ${name}`) ? [name] : [];
}

function readIncluded(scope: Scope, data: Located<string>): string[] {
  const glob = repositoryGlob(scope, data);
  return isTrusted(scope, data, `the ignored files ${glob}`) ? [glob] : [];
}

function readMount(scope: Scope, data: Located<string>, folder: string): string[] {
  const path = pathFrom(folder, data.value, userHome(scope.env));
  const real = realOrSame(path);
  if (!isTrusted(scope, data, `the folder ${path}${real === path ? "" : `, a link to ${real}`}`)) return [];
  if (existsSync(path)) return [path];
  scope.warn(data, `${path} does not exist, so it is not mounted. Create it or remove it from sandbox.mounts.`);
  return [];
}

function readSetup(scope: Scope, data: Located<Settings["setup"]>): Setup | undefined {
  if (!data.value) return undefined;
  const { run } = data.value;
  const keys = data
    .at("keys")
    .items()
    .map((key) => repositoryGlob(scope, key));
  const hosts = data.at("network").items().map(readHost);
  const names = data.at("env").items().map(readVariable);
  const ifTrusted = (key: "network" | "env", kind: string, items: string[]) => {
    const what = `the ${kind} ${formatList(items, Infinity)} for the setup command \`${run}\``;
    return items.length > 0 && isTrusted(scope, data.at(key), what) ? items : [];
  };
  const env = ifTrusted("env", "variables", names);
  return { run, keys, network: ifTrusted("network", "hosts", hosts), ...(env.length > 0 && { env }) };
}

const SERVICE_SECONDS = 60;

function readServices(data: Located<Settings["services"]>): Service[] | undefined {
  if (!data.value) return undefined;
  return data.entries().map(([name, entry]) => {
    if (!/^[\w-]{1,64}$/.test(name))
      throw entry.error(`${quoted(name)} cannot name a service. Use up to 64 letters, digits, - and _.`);
    const { run, ready, timeout = SERVICE_SECONDS } = entry.value;
    return { name, run, ready, timeoutSeconds: timeout };
  });
}

function fileIn(scope: Scope, folder: string): string | undefined {
  const [path, second] = findPaths(scope, folder, ["cordon.yaml", "cordon.yml"]);
  if (!second) return path;
  throw new FileError({ file: displayPath(scope, second), line: 1 }, "There is a cordon.yaml beside it. Join the two.");
}

export async function readCordon(scope: Scope, folder: string): Promise<CordonFile | undefined> {
  const written = openData(scope, fileIn(scope, folder));
  if (!written) return undefined;
  const data = validate(written, Settings);
  const { verify, checks, image, compactAt, budget = {}, disableAllHooks } = data.value;
  const sandbox = data.at("sandbox");
  const { memory, disk, cpus, processes, image: sandboxImage = image } = sandbox.value ?? {};
  if (image && sandboxImage !== image) throw sandbox.at("image").error('"image" is set twice. Keep one.');

  const { network = [], env = [], ...limits } = readSandbox(scope, sandbox);
  const { servers, permissions } = readServers(scope, data.at("mcpServers"));
  const extensions: Extension[] = [];
  for (const entry of data.at("extensions").items()) {
    extensions.push(...(await readExtension(scope, entry, pathFrom(folder, entry.value, userHome(scope.env)))));
  }
  return {
    file: data.file,
    limits,
    permissions: joinPermissions(readRules(scope, data.at("permissions")), permissions),
    mode: data.at("permissionMode"),
    hooks: data.at("hooks"),
    outputStyle: data.at("outputStyle"),
    hooksOff: disableAllHooks,
    servers,
    network: network.filter((host, at) => isTrusted(scope, sandbox.at("network").at(at), `the host ${host}`)),
    env: env.filter((name, at) => isTrusted(scope, sandbox.at("env").at(at), `the variable ${name}`)),
    mounts: sandbox
      .at("mounts")
      .items()
      .flatMap((mount) => readMount(scope, mount, folder)),
    carry:
      sandbox.value?.carry &&
      sandbox
        .at("carry")
        .items()
        .flatMap((name) => readCarried(scope, name)),
    include: sandbox
      .at("include")
      .items()
      .flatMap((glob) => readIncluded(scope, glob)),
    resources: {
      memoryMb: memory === undefined ? undefined : megabytes(memory),
      diskMb: disk === undefined ? undefined : megabytes(disk),
      cpus,
      processes,
    },
    setup: readSetup(scope, data.at("setup")),
    services: readServices(data.at("services")),
    ...readModels(scope, data),
    image: sandboxImage,
    verify,
    checks,
    compactAt,
    budget,
    extensions,
  };
}
