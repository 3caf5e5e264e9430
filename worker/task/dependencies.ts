// Keeps a task's dependencies in step with the files that `setup` reads.
import { SetupFailed } from "../../sandbox/sandbox.js";
import { SANDBOX_RESTARTED } from "./recovery.js";
import { note, type Task } from "./task.js";

const SETUP_RAN = "A merge changed files that the project's setup reads, so it ran again.";
const SETUP_FAILS =
  "Changes to files that the project's setup reads have broken it, so your dependencies are out of date.";

/** Gives the task the dependencies that a merge has brought. For between steps, when no call is using the sandbox. */
export async function renewDependencies(task: Task): Promise<void> {
  const { box, journal } = task;
  if (box.isOpen) box.noteMerge();
  if (box.outdated) await setUpAgain(task);
  if (!box.setupFailure) return;
  journal.add(note("setup", `${SETUP_FAILS} ${box.setupFailure}`));
  box.setupFailure = undefined;
}

async function setUpAgain({ box, state, journal }: Task): Promise<void> {
  await box.catchUp();
  box.outdated = false;
  try {
    // The old sandbox stays until `setup` has passed, so that a task can mend what the merge broke.
    await (await box.openFresh(state.files.checkpoint)).close();
  } catch (error) {
    if (!(error instanceof SetupFailed)) throw error;
    box.setupFailure = error.message;
    return;
  }
  await box.close();
  if (state.usedShell) journal.add(note("recovery", `${SETUP_RAN} ${SANDBOX_RESTARTED}`));
}
