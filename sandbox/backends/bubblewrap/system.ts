// The system's own folders, as every sandbox sees them.
import { copyFileSync, mkdirSync, readlinkSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { within } from "../../../core/protocol/names.js";
import { attempt, isFolder, namesIn } from "../../../core/util/paths.js";
import { type Mount, readOnly } from "./mounts.js";

const FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"];

/** `/etc` holds passwords and keys, and a sandbox started by root could read them all. So only these are shown. */
const SETTINGS = `alternatives ld.so.cache ld.so.conf localtime timezone os-release debian_version protocols services
  mime.types ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates/extracted pki/ca-trust pki/tls/certs
  pki/tls/cert.pem pki/tls/openssl.cnf crypto-policies fonts php R texmf mono chromium.d maven/m2.conf maven/logging`;
const VERSIONED_SETTINGS = /^(java|ImageMagick)/;

export const HOSTNAME = "cordon";

export const isSystem = (path: string): boolean => FOLDERS.some((folder) => within(folder, path));

/** Never user 0, even under a root worker: programs would assume privileges that the sandbox lacks. */
export const userInside = () => ({ uid: process.getuid?.() || 1000, gid: process.getgid?.() || 1000 });

/** Fills the folder `etc`, which becomes `/etc` for sandboxes with this home. */
export function systemMounts(etc: string, home: string): Mount[] {
  const mounts = FOLDERS.filter(isFolder).map((at): Mount => {
    const source = attempt(() => readlinkSync(at));
    return source ? { kind: "link", source, at } : readOnly(at);
  });
  mounts.push(readOnly(etc, "/etc"));
  mkdirSync(etc);

  const { uid, gid } = userInside();
  const own = {
    passwd: `root:x:0:0::/root:/bin/bash\ncordon:x:${uid}:${gid}::${home}:/bin/bash\nnobody:x:65534:65534::/:/bin/false`,
    group: `root:x:0:\ncordon:x:${gid}:\nnogroup:x:65534:`,
    hosts: `127.0.0.1 localhost ${HOSTNAME}\n::1 localhost`,
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files",
  };
  for (const [name, text] of Object.entries(own)) writeFileSync(join(etc, name), `${text}\n`);

  for (const name of [...SETTINGS.split(/\s+/), ...namesIn("/etc").filter((name) => VERSIONED_SETTINGS.test(name))]) {
    const [source, copy] = [join("/etc", name), join(etc, name)];
    const stats = attempt(() => statSync(source, { throwIfNoEntry: false }));
    if (!stats || !(stats.mode & 0o004)) continue;
    mkdirSync(stats.isDirectory() ? copy : dirname(copy), { recursive: true });
    // Every mount adds to each sandbox's start, and a copy is made once.
    if (stats.isDirectory()) mounts.push(readOnly(source));
    else copyFileSync(source, copy);
  }
  return mounts;
}
