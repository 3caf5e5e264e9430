// The paths and users of a task's container.
import { posix } from "node:path";
import { FIXED_ROOT } from "../../defaults.js";

/** A volume that holds the workspace and the home. A volume's own top belongs to root. */
export const CORDON_VOLUME = posix.dirname(FIXED_ROOT);
/** A small tmpfs that is open to all, as /tmp is, since Podman cannot give one an owner. */
export const TMPFS = `${CORDON_VOLUME}/run`;
/** Holds the shells' unreadable copies of bash and cat. The main process makes it before any task's process starts. */
export const BIN = `${TMPFS}/bin`;

/** `nobody`, whom nearly every image knows by name and who owns nothing on the engine's machine. */
export const TASK_USER = 65534;
/** Runs the main process and the relay, so that the task can neither signal them nor reach their streams. */
export const SERVICE_USER = 65533;
export const ROOT_USER = 0;

export const userAndGroup = (id: number): string => `${id}:${id}`;
