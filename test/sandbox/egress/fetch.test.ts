import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { fetchThrough } from "../../../sandbox/network/fetch.js";
import { HostRefused } from "../../../sandbox/network/policy.js";
import { policyFor, site } from "./fixture.js";

const options = { signal: new AbortController().signal, maxBytes: 1000 };
const at = (port: number, path = "/") => `http://127.0.0.1:${port}${path}`;
const redirect = (status: number, location: string) =>
  site((_request, reply) => reply.writeHead(status, { location }).end());
const echo = () =>
  site(async (request, reply) => reply.end(`${request.method} ${request.headers["x-token"]} ${await text(request)}`));
const post = { ...options, method: "POST", headers: { "x-token": "secret" }, body: "data" };

test("sends the method, headers and body", async () => {
  const url = at(await echo());
  const fetched = await fetchThrough(policyFor("127.0.0.1"), url, post);
  expect(fetched).toMatchObject({ url, status: 200, body: Buffer.from("POST secret data"), truncated: false });
});

test("sends the user and password of a URL, and the name that was asked for", async () => {
  const port = await site(({ headers }, reply) => reply.end(`${headers.host} ${headers.authorization}`));
  const { body } = await fetchThrough(
    policyFor("localhost", "127.0.0.1"),
    `http://me:a%40b@localhost:${port}/`,
    options,
  );
  expect(body.toString()).toBe(`localhost:${port} Basic ${btoa("me:a@b")}`);
});

test("a redirect is decided again", async () => {
  const target = await echo();
  const first = await redirect(302, at(target));
  const policy = policyFor(`127.0.0.1:${first}`);
  await expect(fetchThrough(policy, at(first), options)).rejects.toThrow(HostRefused);
  expect(policy.decisions).toMatchObject([
    { port: first, allowed: true },
    { port: target, allowed: false },
  ]);
});

test.each([
  [303, "GET undefined "],
  [307, "POST undefined data"],
])("headers do not follow a %i to another server", async (status, heard) => {
  const target = at(await echo(), "/there");
  const { url, body } = await fetchThrough(policyFor("127.0.0.1"), at(await redirect(status, target)), post);
  expect([url, body.toString()]).toEqual([target, heard]);
});

test.each([
  ["/", "still redirecting after 10"],
  ["file:///nothing", "is not an http or https URL"],
])("a redirect to %s ends", async (location, why) => {
  await expect(fetchThrough(policyFor("127.0.0.1"), at(await redirect(302, location)), options)).rejects.toThrow(why);
});

test("a name is reached at the address that the grant lists", async () => {
  const url = `http://localhost:${await echo()}/`;
  await expect(fetchThrough(policyFor("localhost"), url, options)).rejects.toThrow("a private address");
  expect((await fetchThrough(policyFor("localhost", "127.0.0.1"), url, options)).status).toBe(200);
});

test("the limit counts decompressed bytes", async () => {
  const packed = gzipSync("a".repeat(5_000_000));
  const port = await site((_request, reply) => reply.writeHead(200, { "content-encoding": "gzip" }).end(packed));
  const fetched = await fetchThrough(policyFor("127.0.0.1"), at(port), options);
  expect(fetched).toMatchObject({ body: Buffer.from("a".repeat(1000)), truncated: true });
});

test("a body that breaks off is an error", async () => {
  const port = await site((_request, reply) => reply.write("half", () => reply.destroy()));
  await expect(fetchThrough(policyFor("127.0.0.1"), at(port), options)).rejects.toThrow("other side closed");
});

test("aborting ends a body that never does", async () => {
  const stop = new AbortController();
  const port = await site((_request, reply) => reply.write("half", () => stop.abort(new Error("enough"))));
  const fetching = fetchThrough(policyFor("127.0.0.1"), at(port), { ...options, signal: stop.signal });
  await expect(fetching).rejects.toThrow("enough");
});
