// A project with nested submodules and LFS files, and a run on it that every backend must get right.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { bash } from "./world.js";

const ATTRIBUTES = "*.bin filter=lfs diff=lfs merge=lfs -text\n";

/** `lib` has `lib/deep`, `empty` is not checked out, and `mine.bin` has an uncommitted edit. */
export function addLinkedContent(w) {
  const commit = (top, files) => {
    mkdirSync(top, { recursive: true });
    const git = (...args) => w.git("-C", top, ...args);
    git("init", "-q");
    git("lfs", "install", "--local", "--skip-repo");
    for (const [path, text] of Object.entries(files)) writeFileSync(join(top, path), text);
    git("add", "-A");
    git("-c", "user.name=Ada", "-c", "user.email=ada@example.com", "commit", "-qm", "Add");
  };
  const modules = (...names) =>
    names.map((name) => `[submodule "${name}"]\npath = ${name}\nurl = ./${name}\n`).join("");
  commit(join(w.repo, "lib/deep"), { "d.txt": "deep\n" });
  commit(join(w.repo, "lib"), {
    ".gitattributes": ATTRIBUTES,
    ".gitignore": "*.o\n",
    ".gitmodules": modules("deep"),
    "l.bin": "large\n",
    "t.sh": "grep -q good v.txt\n",
  });
  mkdirSync(join(w.repo, "empty"));
  w.git("update-index", "--add", "--cacheinfo", `160000,${"1".repeat(40)},empty`);
  commit(w.repo, {
    ".gitattributes": ATTRIBUTES,
    ".gitmodules": modules("lib", "empty"),
    "a.bin": "alpha\n",
    "gone.bin": "gone\n",
    "mine.bin": "mine\n",
    "v.txt": "good\n",
  });
  writeFileSync(join(w.repo, "mine.bin"), "edited\n");
}

export const LINKED_CALLS = {
  read: bash(
    "git status --porcelain; git restore a.bin 2>/dev/null; cat lib/deep/d.txt lib/l.bin a.bin mine.bin; git -C lib log --format=%s",
  ),
  inside: bash("echo x | tee lib/t.sh lib/new.txt lib/built.o empty/x >/dev/null; rm lib/deep/d.txt"),
  after: bash("cat lib/t.sh lib/deep/d.txt; ls empty lib"),
  edit: bash("echo more | tee -a a.bin >> mine.bin; printf 'new\\r\\n' > new.bin; rm gone.bin"),
};

export const LINKED_VERIFY = "sh lib/t.sh && grep -q more a.bin && grep -q alpha a.bin";

export function expectLinkedRun(w, json, said) {
  expect(said.read).toBe("deep\nlarge\nalpha\nedited\nAdd");
  expect(said.inside).toMatch(/undone.*empty\/x, lib\/deep\/d.txt, lib\/new.txt.*lib\/t.sh\. empty is a submodule/);
  expect(said.after).toBe("grep -q good v.txt\ndeep\nempty:\n\nlib:\nbuilt.o\ndeep\nl.bin\nt.sh");
  expect(json.warnings.join("\n")).toMatch(
    /lack their commits: empty\. Run `git submodule update.*A change was undone/s,
  );
  expect([json.status, json.files]).toEqual(["completed", ["a.bin", "gone.bin", "mine.bin", "new.bin"]]);
  const names = [":a.bin", ":new.bin", ":mine.bin", "~:mine.bin"].map((name) => json.branch + name);
  for (const name of names) expect(w.git("cat-file", "blob", name)).toMatch(/^version https:\/\/git-lfs/);
  const contents = names.map((name) => w.git("cat-file", "--filters", name));
  expect(contents).toEqual(["alpha\nmore\n", "new\r\n", "edited\nmore\n", "edited\n"]);
}
