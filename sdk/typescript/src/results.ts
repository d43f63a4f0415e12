/** The values that a session gives, and its errors. */
export type Status = "ok" | "denied" | "cancelled" | "invalid" | "not_found" | "timeout" | "failed";

/** The whole result object. */
export interface Fields {
  status: Status;
  reason: string | null;
  notes: string[];
  text: string;
  exit_code: number | null;
  signal: number | null;
  stdout: string;
  stderr: string;
  limit: string | null;
  changed: string[];
  errno?: string;
  [more: string]: unknown;
}

/** The streams are exact for an operation, and cleaned for a tool. */
export interface Result {
  status: Status;
  exitCode: number | null;
  signal: number | null;
  stdout: Buffer;
  stderr: Buffer;
  notes: string[];
  changed: string[];
  text: string;
  fields: Fields;
}

/** What a call wants allowed. Its text is safe to show on a terminal. */
export interface Question {
  subject: string;
  access: string;
  detail: string;
  offersSession: boolean;
}

/** `true` allows once, and "session" for the rest of the session. */
export type Answer = boolean | "session";

export interface Tool {
  name: string;
  description: string;
  inputSchema: Record<string, unknown>;
}

/** A call that changed files, as `stile changes --json` has it. */
export interface Change {
  id: number;
  state: string;
  summary: string;
  changes: { path: string; change: string; kept: boolean }[];
  diff?: string;
}

/** "failed" means that the call could not be confined or done, or that the session has ended. */
export type ErrorCode = Exclude<Status, "ok"> | "is_directory" | "output_too_long";

/** Why an operation was not done. A command that ran and failed is no error: it has an exit code. */
export class StileError extends Error {
  override name = "StileError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly result?: Result,
  ) {
    super(message);
  }
}

export function toResult(fields: Fields, stdout: Buffer[], stderr: Buffer[]): Result {
  const { status, signal, notes, changed, text } = fields;
  const join = (chunks: Buffer[], cleaned: string) => (chunks.length ? Buffer.concat(chunks) : Buffer.from(cleaned));
  const streams = { stdout: join(stdout, fields.stdout), stderr: join(stderr, fields.stderr) };
  return { status, exitCode: fields.exit_code, signal, ...streams, notes, changed, text, fields };
}

export function check(result: Result): Result {
  if (result.status === "ok") return result;
  const { errno, limit, reason } = result.fields;
  const code = errno === "EISDIR" ? "is_directory" : limit === "output" ? "output_too_long" : result.status;
  throw new StileError(code, reason ?? code, result);
}
