// An npm registry whose every package exports its own name.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { pack } from "tar-stream";
import { onTestFinished } from "vitest";

async function tarball(name: string): Promise<Buffer> {
  const archive = pack();
  archive.entry({ name: "package/package.json" }, JSON.stringify({ name, version: "1.0.0" }));
  archive.entry({ name: "package/index.js" }, `module.exports = "${name}";`);
  archive.finalize();
  return gzipSync(await buffer(archive));
}

export async function packageServer() {
  const downloads: string[] = [];
  const server = createServer(async ({ url = "", headers }, reply) => {
    const [, name, file] = url.split("/");
    if (file) {
      downloads.push(name);
      return reply.end(await tarball(name));
    }
    const version = { name, version: "1.0.0", dist: { tarball: `http://${headers.host}/${name}/${name}.tgz` } };
    reply.setHeader("content-type", "application/json");
    reply.end(JSON.stringify({ name, "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": version } }));
  });
  // Not 127.0.0.1, which a sandbox's tools take for their own and do not send to the proxy.
  await once(server.listen(0, "127.0.0.2"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { host: `127.0.0.2:${(server.address() as AddressInfo).port}`, downloads };
}
