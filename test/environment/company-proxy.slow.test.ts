import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { bash, call, report, resultsOf, world } from "../run/fixture.js";
import { listen } from "../sandbox/egress/fixture.js";

/** As inside a company: only the proxy knows outside names. */
const RESOLVER = `const dns = require("node:dns/promises");
dns.lookup = async (name) => {
  if (name === "inner.test") return [{ address: "127.0.0.1", family: 4 }];
  throw Object.assign(new Error("unknown"), { code: "ENOTFOUND" });
};
require("node:module").syncBuiltinESMExports();`;

test("granted connections go through the company's proxy, and no others reach it", async () => {
  const fetch = (url) => call("WebFetch", { url, prompt: "Read it." });
  const calls = [
    bash("curl -sk https://site.test/; curl -s http://site.test/a; env | grep -c sesame"),
    fetch("https://site.test/"),
    fetch("http://site.test/b"),
    bash("curl -s http://other.example/ http://inner.test/ http://spared.test/"),
    fetch("https://barred.test/"),
  ];
  const w = await world({ scripts: { root: [...calls, report("Done.")] } });
  const [key, cert, resolver] = ["key.pem", "cert.pem", "resolver.cjs"].map((name) => join(w.root, name));
  const make = "req -x509 -newkey ed25519 -nodes -subj /CN=site.test -addext subjectAltName=DNS:site.test";
  execFileSync("openssl", [...make.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
  w.write({ "resolver.cjs": RESOLVER }, w.root);

  const tls = { key: readFileSync(key), cert: readFileSync(cert) };
  const site = await listen(createTlsServer(tls, (_, response) => response.end("secure page\n")));
  const asked = [];
  const note = ({ method, url, headers }) => asked.push(`${method} ${url} ${headers["proxy-authorization"]}`);
  const proxy = createServer((request, response) => note(request) && response.end("plain page\n"));
  proxy.on("connect", (request, client) => {
    note(request);
    client.on("error", () => {});
    if (request.url !== "site.test:443") return void client.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(connect(site, "127.0.0.1").on("error", () => {})).pipe(client);
  });
  const env = {
    HTTPS_PROXY: `http://me:sesame@127.0.0.1:${await listen(proxy)}`,
    NO_PROXY: "spared.test",
    NODE_EXTRA_CA_CERTS: cert,
    NODE_OPTIONS: `--require ${resolver}`,
  };
  const hosts = "site.test,inner.test,spared.test,barred.test";
  await w.start(["run", "@@root", "--json", "--allow-host", hosts], env).done;

  expect(resultsOf(w).map(({ text }) => text)).toEqual(
    [
      /^secure page\nplain page\n0\n/,
      /secure page/,
      /plain page/,
      /not granted.*a private address.*spared.test could not be looked up/s,
      /HTTPS_PROXY answered 403 for barred.test:443/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
  expect(asked).toEqual(
    [
      "CONNECT site.test:443",
      "GET http://site.test/a",
      "CONNECT site.test:443",
      "GET http://site.test/b",
      "CONNECT barred.test:443",
    ].map((line) => `${line} Basic ${btoa("me:sesame")}`),
  );
});
