// A model behind TLS, reached through a proxy. Both listen on loopback.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { proxyFor } from "../../core/util/url.js";
import { selfSigned } from "../store/tls.js";
import { hang, report, world } from "../support/world.js";

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

function join(socket, port) {
  const far = connect(port, "127.0.0.1").on("error", () => socket.destroy());
  socket
    .on("error", () => far.destroy())
    .pipe(far)
    .pipe(socket);
}

/** With no `status`, the proxy never answers. */
async function behindProxy(status?: number, root = [report("Done.")]) {
  const w = await world({ scripts: { root } });
  const { ca, key } = selfSigned(w.home);
  const identity = { cert: readFileSync(ca), key: readFileSync(key) };
  const port = await listening(createTlsServer(identity, (socket) => join(socket, new URL(w.model.url).port)));
  const asked = [];
  const proxy = createServer().on("connect", ({ url, headers }, socket) => {
    asked.push([url, headers["proxy-authorization"]]);
    socket.on("error", () => {});
    if (status) socket.write(`HTTP/1.1 ${status} Said\r\n\r\n`);
    if (status === 200) join(socket, port);
  });
  const HTTPS_PROXY = `http://me:a%40b@127.0.0.1:${await listening(proxy)}`;
  const env = { HTTPS_PROXY, ANTHROPIC_BASE_URL: `https://127.0.0.1:${port}`, NODE_EXTRA_CA_CERTS: ca };
  const start = (more = {}) => w.start(["run", "@@root", "--json"], { ...env, ...more });
  return { w, port, proxy, asked, start };
}

test("requests go through HTTPS_PROXY with its password, unless NO_PROXY names the host", async () => {
  const { port, asked, start } = await behindProxy(200);
  expect((await start({ NO_PROXY: "127.0.0.1" }).done).code).toBe(0);
  expect(asked).toEqual([]);
  expect((await start().done).code).toBe(0);
  expect(asked.at(-1)).toEqual([`127.0.0.1:${port}`, `Basic ${btoa("me:a@b")}`]);
});

test("a proxy that refuses, or that is none, stops the run with the cure and without its password", async () => {
  const { start } = await behindProxy(407);
  const [refused, socks] = [await start().done, await start({ HTTPS_PROXY: "socks5://me:a%40b@127.0.0.1:1" }).done];
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringMatching(/the proxy answered 407.*HTTPS_PROXY/)]);
  expect([socks.code, socks.stderr]).toEqual([2, expect.stringContaining("not the address of an HTTP proxy")]);
  expect(refused.stderr + socks.stderr).not.toContain("a%40b");
});

test("a silent proxy is tried again, and holds up no cancellation", async () => {
  const { start } = await behindProxy();
  const run = start({ CORDON_MODEL_IDLE_SECONDS: "0.2" });
  await run.line(/trying again.*Check HTTPS_PROXY/);
  run.kill("SIGINT");
  expect((await run.done).json).toMatchObject({ status: "cancelled", usage: { inputTokens: 0 } });
});

test("a model that falls silent behind the proxy is asked again", async () => {
  const { start } = await behindProxy(200, [({ seen }) => (seen === 0 ? hang() : report("Done."))]);
  const { code, stderr } = await start({ CORDON_MODEL_IDLE_SECONDS: "1" }).done;
  expect([code, stderr]).toEqual([0, expect.stringContaining("silent for 1 s")]);
});

test("a certificate that is not trusted is refused behind the proxy too", async () => {
  const { w, start } = await behindProxy(200);
  const { code, stderr } = await start({ NODE_EXTRA_CA_CERTS: undefined }).done;
  expect([code, stderr, w.model.requests]).toEqual([2, expect.stringContaining("No secure connection"), []]);
});

test.each([
  ["https://api.example.com", "", true],
  ["http://api.example.com", "", false],
  ["https://api.example.com", "*", false],
  ["https://api.example.com", "other.org, Example.com", false],
  ["https://api.example.com", ".example.com", false],
  ["https://api.example.com", "*.example.com", false],
  ["https://api.example.com", "ample.com", true],
  ["https://api.example.com", "example.com:443", false],
  ["https://api.example.com", "example.com:8443", true],
  ["https://[::1]:8443", "::1", false],
])("%s with NO_PROXY=%s is proxied: %s", (url, NO_PROXY, proxied) => {
  expect(proxyFor(url, { HTTPS_PROXY: "proxy:3128", NO_PROXY })).toBe(proxied ? "http://proxy:3128" : undefined);
});
