// What a sandbox on the user's own machine shows of it.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { openBubblewrap } from "../../../sandbox/backends/bubblewrap/backend.js";
import { useSite, writeFiles } from "../fixture.js";

const NODE = ".nvm/versions/node/v1";
const SECRETS = [
  ".npmrc",
  ".ssh/id_made_up",
  ".cargo/credentials.toml",
  ".cargo/config.toml",
  ".m2/settings.xml",
  ".npm/_logs/1.log",
  `${NODE}/etc/npmrc`,
  ".local/share/keyrings/login",
  ".local/share/uv/credentials/credentials.toml",
  "scripts/.env",
];

function installToolchains(home: string) {
  writeFiles(home, {
    ...Object.fromEntries(SECRETS.map((path) => [path, "made-up secret"])),
    [`${NODE}/bin/made-up-npm`]: "-> ../lib/node_modules/npm/cli",
    [`${NODE}/lib/node_modules/npm/cli`]: "#!/bin/sh\necho npm\n",
    ".cargo/bin/made-up-cargo":
      '#!/bin/sh\ntouch "$CARGO_HOME/.lock" "$RUSTUP_HOME/tmp" && cat "$RUSTUP_HOME/toolchains/stable/name"\n',
    ".cargo/registry/crate": "crate\n",
    ".rustup/toolchains/stable/name": "cargo\n",
    ".pyenv/shims/made-up-python": '#!/bin/sh\nexec "$PYENV_ROOT/versions/3/bin/python"\n',
    ".pyenv/versions/3/bin/python": "#!/bin/sh\necho python\n",
    ".local/bin/made-up-ruff": `-> ${home}/.local/share/uv/tools/ruff/bin/ruff`,
    ".local/share/uv/tools/ruff/bin/ruff": "#!/bin/sh\ncat ~/.local/share/uv/tools/ruff/lib/name\n",
    ".local/share/uv/tools/ruff/lib/name": "ruff\n",
    "scripts/made-up-script": "#!/bin/sh\necho script\n",
    "private/tool": "#!/bin/sh\n",
    "../my repo/bin/tool": `-> ${home}/private/tool`,
    "data/set.csv": "data\n",
  });
  writeFiles(home, { current: `-> ${NODE}` });
  const folders = [
    "current/bin",
    ".cargo/bin",
    ".pyenv/shims",
    ".local/bin",
    "scripts",
    "../my repo/bin",
    "",
    "missing",
  ];
  return { PATH: [...folders.map((folder) => join(home, folder)), ".", process.env.PATH].join(":") };
}

describe.each([
  ["with overlays", undefined],
  ["with copies", ["copy"]],
] as const)("%s", (_, layerings) => {
  const site = useSite((options) => openBubblewrap({ ...options, layerings }), installToolchains);
  const local = (more = {}) => ({ checkout: site.repo, carried: [], mounts: [], ...more });
  beforeAll(() =>
    writeFiles(site.repo, {
      "node_modules/d/i.js": "dep\n",
      "node_modules/d/key.pem": "made-up secret",
      "src/deep/node_modules/e.js": "nested\n",
      "test/node_modules": `-> ${site.home}`,
    }),
  );

  test("runs the toolchains under home, without the credentials beside them", async () => {
    const { sh } = await site.open({ local: local() });
    const output = await sh("for tool in npm cargo python ruff script; do made-up-$tool; done; pwd");
    expect(output).toBe(`npm\ncargo\npython\nruff\nscript\n${site.repo}\n`);
    expect(
      await sh(`cd; for path in note.txt private ${SECRETS.join(" ")}; do [ ! -e $path ] || echo $path; done`),
    ).toBe("");
    expect(await sh("[ ! -w ~/.cargo/bin ] && cat ~/.cargo/registry/crate; rm ~/.cargo/registry/crate || :")).toMatch(
      /^crate/,
    );
    expect(existsSync(join(site.home, ".cargo/registry/crate"))).toBe(true);
  });

  test("gives a remote worker's tasks its toolchains at fixed paths, and none of its caches", async () => {
    const { sh } = await site.open();
    const output = await sh(`made-up-cargo; echo $PWD ~; [ ! -e ${site.home}/.cargo/registry ]`);
    expect(output).toBe("cargo\n/cordon/workspace /cordon/home\n");
  });

  test("carries dependency folders copy-on-write, without what is hidden and through no link", async () => {
    const carried = ["node_modules", "src/deep/node_modules", "test/node_modules", "gone"];
    const { sh, step } = await site.open({ local: local({ carried }), hide: ["**/*.pem"] });
    expect(await sh("ls node_modules/d test; cat src/deep/node_modules/e.js")).toBe(
      "node_modules/d:\ni.js\n\ntest:\nt.txt\nnested\n",
    );
    expect((await step("echo spoiled >node_modules/d/i.js")).files).toEqual({});
    expect(readFileSync(join(site.repo, "node_modules/d/i.js"), "utf8")).toBe("dep\n");
    expect(existsSync(join(site.repo, "node_modules/d/key.pem"))).toBe(true);
  });

  test("shows mounts read-only, but never the user's checkout or Cordon's state", async () => {
    writeFiles(site.home, { everything: `-> ${site.root}` });
    const some = await site.open({ local: local({ mounts: [join(site.home, "data"), "/no/such/folder"] }) });
    expect(await some.sh("[ ! -w ~/data ] && cat ~/data/set.csv")).toBe("data\n");
    const all = await site.open({ local: local({ mounts: [join(site.home, "everything")] }) });
    expect(await all.sh(`ls ${site.root}; ls -A ${site.state}; [ ! -e .env -a ! -e ~/note.txt ]`)).toBe(
      "home\nmy repo\nstate\n",
    );
    expect(await all.sh("made-up-npm")).toBe("npm\n");
  });

  test.runIf(spawnSync("python3", ["-c", "import venv"]).status === 0).each([".venv", "venv"])(
    "activates a %s, whose editable install imports the task's edits",
    async (venv) => {
      execFileSync("python3", ["-m", "venv", "--without-pip", venv], { cwd: site.repo });
      const link = "import site, os; open(site.getsitepackages()[0] + '/own.pth', 'w').write(os.path.abspath('src'))";
      execFileSync(`${venv}/bin/python`, ["-c", link], { cwd: site.repo });
      const { sh } = await site.open({ local: local({ carried: [venv] }) });
      const output = await sh("echo 'print(42)' >src/own.py; python -c 'import own'; echo $VIRTUAL_ENV");
      expect(output).toBe(`42\n${site.repo}/${venv}\n`);
    },
  );

  test("has ripgrep, and devices that are not the machine's to spoil", async () => {
    const { sh, sandbox } = await site.open();
    expect(await sh(`${await sandbox.ripgrep()} -l readme .`)).toBe("./README.md\n");
    const { dev, ino, uid } = statSync("/dev/null");
    const shared = (await sh("stat -c '%d %i' /dev/null")) === `${dev} ${ino}\n`;
    expect(shared && uid === process.getuid()).toBe(false);
  });
});
