import { defineConfig } from "vitest/config";

/** Whole runs that `npm test` leaves to `npm run test:all`: faults, browsers, fleets, and the wide sweeps of a feature. */
const SLOW = [
  "test/{dashboard,docker,mcp,models,recovery,telemetry}/**/*.test.ts",
  "test/**/*.slow.test.ts",
  "test/batch/{hundred,outputs,pipelines,resume}.test.ts",
  "test/cli/{live,package,set-up,steering,usage}.test.ts",
  "test/context/{compaction,mcp,rules}.test.ts",
  "test/hooks/{calls,compaction,extensions,handlers,recovery,turn}.test.ts",
  "test/library/{hosting,landing,runs,steering,types}.test.ts",
  "test/run/{git,network,setup,shell}.test.ts",
  "test/sandbox/bubblewrap/{contract,ordinary-user}.test.ts",
  "test/sandbox/{docker,scan,setup}/*.test.ts",
  "test/store/queue.test.ts",
  "test/{team,workflow}/{runs,built-in}.test.ts",
];

const shared = { testTimeout: 120_000, hookTimeout: 120_000 };

export default defineConfig({
  test: {
    globalSetup: ["test/support/build.ts"],
    // Vitest would leave a core idle, though these tests mostly wait for other processes.
    maxWorkers: "100%",
    projects: [
      { test: { ...shared, name: "quick", include: ["test/**/*.test.ts"], exclude: ["test/fixtures/**", ...SLOW] } },
      { test: { ...shared, name: "slow", include: SLOW } },
    ],
  },
});
