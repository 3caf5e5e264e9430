import { expect, onTestFinished, test } from "vitest";
import { listen } from "../../interfaces/cli/demo/model-server.js";
import { CORDON, onTerminal } from "../cli/terminal.js";
import { agent, bash, call, makeCalls, ofType, report, resultsOf, world } from "./fixture.js";

const SECRET = "granted-value-1234";
const get = ({ url }) => `curl -s --noproxy '' ${url}/`;
const fetch = (url, more = {}) => call("WebFetch", { url, prompt: "Read it.", ...more });

test("only a trusted repository opens hosts and variables, and a child gets no more than it names", async () => {
  const look = () => bash(`${get(allowed)}; ${get(other)}; echo "size=\${#TOKEN} $TOKEN"; echo $TOKEN | base64`);
  const w = await world({
    env: { TOKEN: SECRET },
    scripts: {
      root: [look, () => agent("child", { sandbox: { network: [other.host], env: [] } }), report("Done.")],
      child: [look, report("Done.")],
    },
  });
  const [allowed, other] = [await w.site(), await w.site()];
  w.write({ "cordon.yaml": `sandbox: { network: ["${allowed.host}"], env: [TOKEN] }\n` });

  const untrusted = await w.run("root");
  expect(resultsOf(w)[0].text).toContain("size=0");
  expect(untrusted.json.warnings.join()).toContain("trust");
  expect(allowed.visits).toEqual([]);

  const { json, stdout, stderr } = await w.run("root", "--trust");
  expect([allowed.visits.length, other.visits.length]).toEqual([1, 0]);
  expect(resultsOf(w)[0].text).toMatch(/The page's text.*--allow-host.*size=18 \[TOKEN\]\n\[TOKEN\]/s);
  expect(resultsOf(w, "child")[0].text).toContain("size=0");
  expect(json.denials).toContainEqual(expect.objectContaining({ task: json.run, tool: "network" }));
  const trace = await w.trace();
  const decisions = ofType(trace, "network.decided").filter(({ task }) => task === json.run);
  expect(decisions.map(({ allowed }) => allowed)).toEqual([true, false]);
  expect(JSON.stringify([w.model.requests.map(({ raw }) => raw), trace, stdout, stderr])).not.toContain(SECRET);
});

test("a granted value is masked in every tool's output, in evidence and in verify", async () => {
  const { w, json, said } = await makeCalls(
    {
      write: bash(`{ printf 'x%.0s' {1..1990}; echo $TOKEN; printf 'y%.0s' {1..490}; echo $TOKEN; } > leak.txt`),
      read: call("Read", { file_path: "leak.txt" }),
      grep: call("Grep", { pattern: "^y", path: "leak.txt", output_mode: "content" }),
      remove: bash("tail -c 100 leak.txt; rm leak.txt"),
    },
    {
      env: { TOKEN: SECRET },
      flags: ["--env", "TOKEN", "--verify", "echo $TOKEN; false"],
      ending: report("Done.", { receipt: "r4" }),
    },
  );
  const shown = [said.read, said.grep, json.claims[0].evidence[0].found.excerpt, json.verify.output];
  expect(shown).toEqual(Array(4).fill(expect.stringContaining("[TOKEN]")));
  expect(JSON.stringify([w.model.requests.map(({ raw }) => raw), json, await w.trace()])).not.toContain("granted-v");
});

test("WebFetch gives pages as text, and obeys the grant at every redirect", async () => {
  let other;
  const html = `<html><head><title>T</title><script>var x</script></head><body><h1>Caf\xe9</h1>
    <p>See <a href="guide">the guide</a>.</p><table><tr><td>a</td><td>b</td></tr></table><pre>if (a &lt; b)\n  c</pre>`;
  const server = await listen(async ({ url }, _body, response) => {
    const [status, headers, body] = {
      "/page": [200, { "content-type": "text/html; charset=iso-8859-1" }, Buffer.from(html, "latin1")],
      "/long": [200, { "content-type": "text/plain" }, `${"x".repeat(28_000)}the rest`],
      "/image": [200, { "content-type": "image/png" }, "\0"],
      "/away": [302, { location: other.url }],
    }[url] ?? [404, {}, "No such page."];
    response.writeHead(status, headers).end(body);
  });
  onTestFinished(server.close);
  const { json, said, results } = await makeCalls(
    {
      page: fetch(`${server.url}/page`),
      long: fetch(`${server.url}/long`),
      rest: fetch(`${server.url}/long`, { offset: 28_000 }),
      image: fetch(`${server.url}/image`),
      missing: fetch(`${server.url}/missing`),
      away: fetch(`${server.url}/away`),
      file: fetch("file:///etc/hostname"),
    },
    {
      flags: ["--allow-host", new URL(server.url).host],
      async before(w) {
        other = await w.site();
      },
    },
  );
  expect(said).toMatchObject({
    page: `Café\n\nSee the guide [${server.url}/guide].\n\n| a | b\n\nif (a < b)\n  c`,
    long: expect.stringMatching(/^x{28000}\s.*offset 28000/),
    rest: "the rest",
    image: expect.stringContaining("not text"),
    missing: "HTTP 404\nNo such page.",
    away: expect.stringContaining(`--allow-host ${other.host}`),
    file: expect.stringContaining("use Read"),
  });
  expect([results.missing.failed, other.visits, json.denials.length]).toEqual([true, [], 1]);
});

test("on a terminal, a host that the run lacks is a question, unless the agent's own list rules it out", async () => {
  const w = await world({
    scripts: {
      root: [
        () => agent("child", { sandbox: { network: [] } }),
        () => bash(get(wanted)),
        () => fetch(wanted.url),
        () => fetch(unwanted.url),
        report("Done."),
      ],
      child: [() => fetch(wanted.url), report("Done.")],
    },
  });
  const [wanted, unwanted] = [await w.site(), await w.site()];
  const terminal = onTerminal(w, [...CORDON, "run", "@@root"]);
  await terminal.shows(new RegExp(`${wanted.host}[^]*Allow it`));
  expect([w.model.steps("child").length, wanted.visits]).toEqual([2, []]);
  terminal.type("y\r");
  await terminal.shows(new RegExp(`${unwanted.host} is not granted[^]*Allow it`));
  terminal.type("n\r");
  expect((await terminal.done).code).toBe(0);
  expect([wanted.visits.length, unwanted.visits.length]).toEqual([2, 0]);
  expect(resultsOf(w)[3].text).toContain("The user said no.");
});

test("a granted value that names a refused host is masked in the denial", async () => {
  const w = await world({
    env: { ADDRESS: "127.0.0.1" },
    scripts: { root: [() => bash(get({ url: `http://$ADDRESS:${new URL(other.url).port}` })), report("Done.")] },
  });
  const [allowed, other] = [await w.site(), await w.site()];
  const { json } = await w.run("root", "--env", "ADDRESS", "--allow-host", allowed.host);
  expect(json.denials).toMatchObject([{ input: { host: "[ADDRESS]" } }]);
  expect(JSON.stringify(json.denials)).not.toContain("127.0.0.1");
});
