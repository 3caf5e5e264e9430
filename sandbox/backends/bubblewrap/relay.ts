// The sandbox's proxy port: a program inside that passes each connection to a Unix socket of the worker's.
import { PROXY_PORT } from "../../defaults.js";
import type { Shell } from "../../shell/shell.js";
import { words } from "../../shell/words.js";
import { DOOR } from "./cell.js";
import { type Mount, readOnly } from "./mounts.js";

export const PROXY_SOCKET = "proxy";
const NODE = "/run/cordon/node";

const IN_NODE = `const net = require("net");
net.createServer({ allowHalfOpen: true }, (near) => {
  const far = net.connect({ path: "${DOOR}/${PROXY_SOCKET}", allowHalfOpen: true });
  near.on("error", () => far.destroy()).pipe(far).on("error", () => near.destroy()).pipe(near);
}).listen(${PROXY_PORT}, "127.0.0.1");`;

export interface Relay {
  argv: string[];
  mounts: Mount[];
}

/** socat takes a thirtieth of Node's memory, but Node is sure to be there. */
export function chooseRelay(socat: string | undefined): Relay {
  if (!socat) return { argv: [NODE, "-e", IN_NODE], mounts: [readOnly(process.execPath, NODE)] };
  const listen = `TCP4-LISTEN:${PROXY_PORT},bind=127.0.0.1,fork,backlog=512`;
  return { argv: [socat, "-t", "600", listen, `UNIX-CONNECT:${DOOR}/${PROXY_SOCKET}`], mounts: [] };
}

/** Resolves once the port listens. The relay goes by another name, so that `pkill node` spares it. */
export async function startRelay(shell: Shell, { argv }: Relay): Promise<void> {
  await shell.call(`cd /; (exec -a cordon-proxy ${words(argv)}) </dev/null >/dev/null 2>&1 99>&- &
until [[ $(</proc/net/tcp) == *:${PROXY_PORT.toString(16).toUpperCase().padStart(4, "0")}* ]]; do
  kill -0 "$!" || { echo "The relay to the proxy did not start."; exit 1; }
  sleep 0.002
done`);
}
