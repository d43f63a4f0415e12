/** A model's shell command, for the adapters. */
import { StileError } from "./results.js";
import type { ExecOptions, Session } from "./session.js";

const DEFAULT_TIMEOUT_MS = 600_000;

export interface ScriptResult {
  /** Both streams, then the reason for a refusal and stile's notes. */
  output: string;
  exitCode: number | null;
  truncated: boolean;
}

/** Of longer output it keeps the start and the end. It rejects only if the sandbox failed. */
export async function runScript(
  session: Session,
  script: string,
  options: ExecOptions & { shell?: string; keptBytes: number },
): Promise<ScriptResult> {
  const { shell = "bash", keptBytes, timeoutMs = DEFAULT_TIMEOUT_MS, ...rest } = options;
  const half = Math.ceil(keptBytes / 2);
  let [start, end, length] = [Buffer.alloc(0), Buffer.alloc(0), 0];
  const onOutput = (_stream: string, bytes: Buffer) => {
    const room = half - start.length;
    start = room ? Buffer.concat([start, bytes.subarray(0, room)]) : start;
    end = Buffer.concat([end, bytes.subarray(room)]).subarray(-half);
    length += bytes.length;
  };
  const { status, exitCode, signal, text } = await session
    .exec([shell, "-c", script], { ...rest, timeoutMs, onOutput })
    .catch((error: unknown) => {
      if (!(error instanceof StileError) || error.code === "failed") throw error;
      return error.result ?? { status: error.code, exitCode: null, signal: null, text: `[${error.message}]` };
    });
  const omitted = length - start.length - end.length;
  const gap = Buffer.from(omitted ? `\n[${String(omitted)} bytes are left out]\n` : "");
  const output = Buffer.concat([start, gap, end]).toString();
  return {
    output: output + (text && output && !output.endsWith("\n") ? "\n" : "") + text,
    exitCode: status !== "ok" ? null : signal ? 128 + signal : exitCode,
    truncated: omitted > 0,
  };
}
