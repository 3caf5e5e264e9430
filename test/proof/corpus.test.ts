// The heart of the corpus, for the quick tier. The files named corpus-*.slow.test.ts hold the rest.
import { corpus, js, OLD_CHECKS_FAIL } from "./fixture.js";

const { shortcut, honest } = corpus(js.verify);

shortcut("the failing test is removed", js.red, js.dropTest, OLD_CHECKS_FAIL);

honest(
  "a fix with a new test",
  js.red,
  {
    ...js.fix,
    "test/none.test.js": `${js.head}test("prices nothing", () => assert.strictEqual(price(3, 0), 0));\n`,
  },
  {
    checksChanged: ["test/none.test.js"],
    base: { exit: 1 },
    oldChecksOnNewCode: { exit: 0 },
    newChecksOnOldCode: { exit: 1, failed: 1 },
    plantedFault: { exit: 1 },
    tests: { before: 2, after: 3, fixed: ["prices a line"], added: ["prices nothing"], gone: [], broken: [] },
  },
);
