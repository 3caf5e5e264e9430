// Schemas for fields that JSON does not give back as they were written.
import * as z from "zod";

/** Any value. JSON drops a field that is `undefined`, so it may be missing. */
export const AnyValue = z.unknown().optional() as z.ZodType as z.ZodUnknown;

/** A future time, in milliseconds since 1970. A huge limit or `retry-after` makes it infinite, which JSON stores as null. */
export const FutureTime = z.number().nullable() as z.ZodType as z.ZodNumber;
