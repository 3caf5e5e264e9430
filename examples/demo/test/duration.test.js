import assert from "node:assert/strict";
import { test } from "node:test";
import { seconds } from "../src/duration.js";

test("an hour has 3600 seconds", () => assert.equal(seconds("1h"), 3600));
test("the parts of a time add up", () => assert.equal(seconds("2m30s"), 150));
