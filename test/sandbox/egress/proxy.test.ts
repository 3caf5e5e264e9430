import { once } from "node:events";
import { connect, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { type EgressPolicy, isPublic } from "../../../sandbox/network/policy.js";
import { createProxy } from "../../../sandbox/network/proxy.js";
import { listen, policyFor, site } from "./fixture.js";

const proxyFor = (policy: EgressPolicy) => listen(createServer({ allowHalfOpen: true }, createProxy(policy)));

async function ask(policy: EgressPolicy, request: string): Promise<string> {
  const socket = connect(await proxyFor(policy), "127.0.0.1");
  socket.write(request);
  return text(socket);
}
const get = (url: string, more = "") => `GET ${url} HTTP/1.1\r\nconnection: close\r\n${more}\r\n`;
const tunnel = (target: string) => `CONNECT ${target} HTTP/1.1\r\n\r\n`;

async function countingSite() {
  const seen = { requests: 0 };
  const port = await site((_request, reply) => reply.end(`hello ${++seen.requests}`));
  return { port, seen };
}

test("a request arrives with its body and the decided host, and without the proxy's headers", async () => {
  const port = await site(async (request, reply) => {
    const { host, "proxy-authorization": secret = "none" } = request.headers;
    reply.writeHead(201).end([request.method, request.url, host, secret, await text(request)].join(" "));
  });
  const policy = policyFor(`127.0.0.1:${port}`);
  const head = "host: other.test\r\nproxy-authorization: x\r\nconnection: close\r\ncontent-length: 4";
  const answer = await ask(policy, `POST http://127.0.0.1:${port}/a?b HTTP/1.1\r\n${head}\r\n\r\nbody`);
  expect(answer).toMatch(/^HTTP\/1.1 201/);
  expect(answer).toContain(`POST /a?b 127.0.0.1:${port} none body`);
  expect(policy.decisions).toEqual([{ host: "127.0.0.1", port, allowed: true, reason: "listed" }]);
});

test("each request on one connection is decided", async () => {
  const [granted, other] = [await countingSite(), await countingSite()];
  const first = `GET http://127.0.0.1:${granted.port}/ HTTP/1.1\r\n\r\n`;
  const answer = await ask(policyFor(`127.0.0.1:${granted.port}`), first + get(`http://127.0.0.1:${other.port}/`));
  expect(answer).toMatch(/200 OK.*hello 1.*403 Forbidden/s);
  expect(other.seen.requests).toBe(0);
});

test("a tunnel carries the bytes that came with its header, and an answer after a half close", async () => {
  const echo = createServer({ allowHalfOpen: true }, (socket) => {
    let heard = "";
    socket.on("data", (chunk) => (heard += chunk)).on("end", () => socket.end(heard.toUpperCase()));
  });
  const port = await listen(echo);
  const socket = connect(await proxyFor(policyFor("127.0.0.1")), "127.0.0.1");
  socket.write(`${tunnel(`127.0.0.1:${port}`)}early `);
  await once(socket, "readable");
  expect(await text(socket.end("late"))).toBe("HTTP/1.1 200 Connection Established\r\n\r\nEARLY LATE");
});

describe.each([
  ["HTTP", (target: string) => get(`http://${target}/`)],
  ["CONNECT", (target: string) => tunnel(target) + get("/", "host: any\r\n")],
])("by %s", (_name, request) => {
  test("a host that is not granted gets 403 and the reason", async () => {
    const { port, seen } = await countingSite();
    const policy = policyFor();
    expect(await ask(policy, request(`127.0.0.1:${port}`))).toMatch(/^HTTP\/1.1 403.*not listed/s);
    expect(await ask(policy, request(`[::1]:${port}`))).toMatch(/^HTTP\/1.1 403/);
    expect(policy.decisions).toEqual(
      ["127.0.0.1", "::1"].map((host) => ({ host, port, allowed: false, reason: "not listed" })),
    );
    expect(seen.requests).toBe(0);
  });

  test("a granted name that leads to loopback needs that address granted too", async () => {
    const { port } = await countingSite();
    const nameOnly = policyFor("localhost");
    const refusal = await ask(nameOnly, request(`localhost:${port}`));
    expect(refusal).toMatch(new RegExp(`^HTTP/1.1 403.*--allow-host 127.0.0.1:${port}`, "s"));
    expect(nameOnly.decisions).toMatchObject([{ host: "localhost", allowed: false }]);
    expect(await ask(policyFor("localhost", `127.0.0.1:${port}`), request(`localhost:${port}`))).toContain("hello 1");
  });

  test("a decision that cannot be recorded opens nothing", async () => {
    const { port, seen } = await countingSite();
    const policy = { ...policyFor("127.0.0.1"), record: () => Promise.reject(new Error("the lease is lost")) };
    expect(await ask(policy, request(`127.0.0.1:${port}`))).toMatch(/^HTTP\/1.1 502.*lease is lost/s);
    expect(seen.requests).toBe(0);
  });

  test("a server that has stopped gives 502", async () => {
    const server = createServer();
    const port = await listen(server);
    await once(server.close(), "close");
    expect(await ask(policyFor("127.0.0.1"), request(`127.0.0.1:${port}`))).toMatch(/^HTTP\/1.1 502.*ECONNREFUSED/s);
  });
});

test.each([get("/"), get("ftp://127.0.0.1/"), tunnel("127.0.0.1"), tunnel("127.0.0.1:99999"), "nonsense\r\n\r\n"])(
  "%j gets 400",
  async (request) => expect(await ask(policyFor(), request)).toMatch(/^HTTP\/1.1 400/),
);

test("only addresses on the open internet are public", () => {
  const open = ["93.184.216.34", "172.32.0.1", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"];
  const v4 = [
    "127.0.0.2",
    "0.0.0.0",
    "10.1.2.3",
    "172.16.0.1",
    "192.168.1.1",
    "169.254.1.1",
    "100.64.0.1",
    "224.0.0.1",
  ];
  const v6 = ["::1", "::", "fe80::1", "fd00::1", "::ffff:10.0.0.1", "::a00:1", "64:ff9b::a00:1", "2002:a00:1::1"];
  expect([...open, ...v4, ...v6, "name.test"].filter(isPublic)).toEqual(open);
});
