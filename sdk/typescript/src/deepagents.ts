/** A backend for deepagents. */
import { randomUUID } from "node:crypto";

import { BaseSandbox } from "deepagents";
import type { ExecuteResponse, FileDownloadResponse, FileOperationError, FileUploadResponse } from "deepagents";

import { StileError } from "./results.js";
import type { ErrorCode, Result } from "./results.js";
import { runScript } from "./script.js";
import type { Session } from "./session.js";

/** deepagents reads files and listings from a command's output, and shortens it for the model itself. */
const KEPT_BYTES = 16 << 20;
const FILE_ERRORS: Partial<Record<ErrorCode, FileOperationError>> = {
  not_found: "file_not_found",
  denied: "permission_denied",
  is_directory: "is_directory",
  invalid: "invalid_path",
};

function fileError(error: unknown): FileOperationError {
  const known = error instanceof StileError && FILE_ERRORS[error.code];
  if (!known) throw error;
  return known;
}

/** The session stays the caller's to close. */
export class StileSandbox extends BaseSandbox {
  readonly id = `stile-${randomUUID()}`;

  constructor(
    readonly session: Session,
    readonly options: { timeoutMs?: number } = {},
  ) {
    super();
  }

  execute(command: string): Promise<ExecuteResponse> {
    return runScript(this.session, command, { ...this.options, keptBytes: KEPT_BYTES });
  }

  async uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
    const responses = [];
    // A change that is held for the operator has not been made, and there is no way to pass on a note.
    const ifHeld = ({ fields }: Result) => (fields.held ? ("permission_denied" as const) : null);
    for (const [path, bytes] of files)
      responses.push({ path, error: await this.session.write(path, bytes).then(ifHeld, fileError) });
    return responses;
  }

  downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const download = (path: string) =>
      this.session.read(path).then(
        (content) => ({ path, content, error: null }),
        (error: unknown) => ({ path, content: null, error: fileError(error) }),
      );
    return Promise.all(paths.map(download));
  }
}
