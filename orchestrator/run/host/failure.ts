import { StoreFull } from "../../../core/store/store.js";
import { codeOf, messageOf } from "../../../core/util/errors.js";

const isDiskFull = (error: unknown): boolean => codeOf(error) === "ENOSPC" || codeOf(error) === "EDQUOT";

export const isOutOfSpace = (error: unknown): boolean => isDiskFull(error) || error instanceof StoreFull;

/** Why a host had to stop, with the fix where it is known. */
export const describeFailure = (error: unknown, home: string): string =>
  isDiskFull(error)
    ? `The disk that holds ${home} is full. Make room, as with \`cordon gc\`.`
    : messageOf(error).replace(/[.\s]*$/, ".");
