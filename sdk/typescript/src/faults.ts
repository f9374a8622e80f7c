export type Retry = "unchanged" | "wait" | "fix";

/** Why a call got no answer that can be believed. A refusal is no fault: it is a `Decision`. */
export class Fault extends Error {
  override name = "Fault";

  constructor(
    readonly code: string,
    readonly detail: string,
    readonly retry: Retry = "fix",
    readonly retryAfterMs = 0,
  ) {
    super(`${code}: ${detail}`);
  }
}

export const invalid = (detail: string) => new Fault("invalid_request", detail);
export const unverified = (detail: string) => new Fault("verification_failed", detail);
export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

export function verify(holds: unknown, otherwise: string): asserts holds {
  if (!holds) throw unverified(otherwise);
}

/** Runs a parser on bytes that someone else sent, so that its error names them. */
export function parsing<T>(what: string, parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw unverified(`${what} is malformed: ${error instanceof Fault ? error.detail : messageOf(error)}`);
  }
}
