/** The session's process, and the messages to and from it. src/mcp/keeper.h has the protocol. */
import { spawn } from "node:child_process";
import type { ChildProcess } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { fileURLToPath } from "node:url";

import { StileError } from "./results.js";
import type { Answer, Question } from "./results.js";

export const CAPABILITY = "stile/keeper-1";
const INPUT_PIECE = 1 << 20;
const END_PATIENCE_MS = 30_000;
const RPC_INTERNAL = -32603;

interface Message {
  id?: number | string;
  method?: string;
  params?: { call?: number; stream: 1 | 2; data: string; session_choice: boolean } & Partial<Question>;
  result?: unknown;
  error?: { code: number; message: string };
}

export interface Request {
  method: string;
  params: object;
  input?: Uint8Array;
  signal?: AbortSignal;
  onOutput?: (stream: "stdout" | "stderr", bytes: Buffer) => void;
}

interface Pending extends Request {
  resolve: (result: unknown) => void;
  reject: (error: unknown) => void;
  /** What one of the caller's own functions threw. */
  thrown?: { error: unknown };
}

type Environment = NodeJS.ProcessEnv;
export type Approver = (question: Question) => Answer | Promise<Answer>;

/** The stile that came with this package, or else one on PATH that a command could not have put there. */
function findProgram(workspace: string): string {
  const root = fileURLToPath(new URL("..", import.meta.url));
  const own = [path.join(root, "program/bin/stile")];
  if (root.endsWith("/sdk/typescript/")) own.push(path.join(root, "../../build/stile"));
  const onPath = (process.env.PATH ?? "")
    .split(":")
    .filter((folder) => path.isAbsolute(folder) && fs.existsSync(folder))
    .filter((folder) => !`${fs.realpathSync(folder)}/`.startsWith(`${workspace}/`))
    .map((folder) => path.join(folder, "stile"));
  const isFile = (file: string) => fs.statSync(file, { throwIfNoEntry: false })?.isFile();
  const found = process.env.STILE_PROGRAM ?? [...own, ...onPath].find(isFile);
  if (found) return found;
  throw new StileError("failed", "there is no stile on PATH outside the workspace. Install it, or set STILE_PROGRAM");
}

/** A file without a name, which no command can find. */
function openPolicy(policy: object): number {
  const text = JSON.stringify({ version: 1, ...policy }, refuseNotFinite);
  const folder = fs.mkdtempSync(path.join(tmpdir(), "stile-"));
  const fd = fs.openSync(path.join(folder, "policy"), "w+", 0o600);
  fs.rmSync(folder, { recursive: true });
  fs.writeFileSync(fd, text);
  return fd;
}

export class Keeper {
  readonly #process: ChildProcess;
  readonly #pending = new Map<number, Pending>();
  readonly #approve: Approver | undefined;
  readonly #ended: Promise<void>;
  #lastId = 0;
  #lastWords = "";
  #isOpen = true;

  constructor(workspace: string, policy: object, flags: readonly string[], env?: Environment, approve?: Approver) {
    const real = fs.existsSync(workspace) ? fs.realpathSync(workspace) : path.resolve(workspace);
    const program = findProgram(real);
    const file = openPolicy(policy);
    this.#approve = approve;
    try {
      // Detached, so that Ctrl-C at the terminal is the caller's to handle.
      this.#process = spawn(program, ["mcp", "-C", real, "--policy", "/dev/fd/3", ...flags], {
        stdio: ["pipe", "pipe", "pipe", file],
        detached: true,
        env,
      });
    } finally {
      fs.closeSync(file);
    }
    const { stdin, stdout, stderr } = this.#process;
    const remember = (words: string) => (this.#lastWords = (this.#lastWords + words).slice(0, 4096));
    this.#process.on("error", (error) => remember(`cannot run ${program}: ${error.message}`));
    stderr?.setEncoding("utf8").on("data", remember);
    // "close" follows, and tells whoever waits.
    stdin?.on("error", () => undefined);
    // Only a line feed ends a message. U+2028, which a command can print, does not.
    let begun = "";
    stdout?.setEncoding("utf8").on("data", (text: string) => {
      const [first = "", ...later] = text.split("\n");
      begun += first;
      for (const next of later) {
        this.#deliver(begun);
        begun = next;
      }
    });
    this.#ended = new Promise((resolve) =>
      this.#process.on("close", () => {
        this.#isOpen = false;
        for (const pending of this.#pending.values()) pending.reject(this.#failure());
        resolve();
      }),
    );
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  async request(request: Request): Promise<unknown> {
    const { method, params, signal, input = new Uint8Array() } = request;
    if (!this.#isOpen) throw this.#failure();
    if (signal?.aborted) throw new StileError("cancelled", "the call was cancelled before it started");
    const id = ++this.#lastId;
    const line = encode({ id, method, params });
    const cancel = this.#cancel.bind(this, id);
    signal?.addEventListener("abort", cancel);
    try {
      return await new Promise((resolve, reject) => {
        this.#pending.set(id, { ...request, resolve, reject });
        const bytes = Buffer.from(input.buffer, input.byteOffset, input.byteLength);
        for (let start = 0; start < bytes.length; start += INPUT_PIECE)
          this.#send({ method: "stile/input", params: { data: bytes.toString("base64", start, start + INPUT_PIECE) } });
        this.#process.stdin?.write(line);
      });
    } finally {
      this.#pending.delete(id);
      signal?.removeEventListener("abort", cancel);
    }
  }

  async close(): Promise<void> {
    if (this.#isOpen) this.#process.kill("SIGTERM");
    this.#isOpen = false;
    const timer = setTimeout(() => this.#process.kill("SIGKILL"), END_PATIENCE_MS);
    await this.#ended;
    clearTimeout(timer);
  }

  #failure(): StileError {
    const words = this.#lastWords.trim().replace(/^stile: |\/dev\/fd\/3: /g, "");
    return new StileError("failed", words || "the session has ended");
  }

  #send(message: object): void {
    this.#process.stdin?.write(encode(message));
  }

  #cancel(requestId: number): void {
    this.#send({ method: "notifications/cancelled", params: { requestId } });
  }

  #deliver(line: string): void {
    let message: Message;
    try {
      message = JSON.parse(line) as Message;
    } catch {
      // The process is no stile.
      void this.close();
      return;
    }
    const id = Number(message.method ? message.params?.call : message.id);
    const pending = this.#pending.get(id);
    if (!pending) return;
    const { method, params, error } = message;
    const abandon = (thrown: unknown) => {
      pending.thrown ??= { error: thrown };
      this.#cancel(id);
    };
    if (method === "stile/output" && params) {
      try {
        pending.onOutput?.(params.stream === 1 ? "stdout" : "stderr", Buffer.from(params.data, "base64"));
      } catch (thrown) {
        abandon(thrown);
      }
    } else if (method) this.#answer(message).catch(abandon);
    else if (pending.thrown) pending.reject(pending.thrown.error);
    else if (error) pending.reject(new StileError(error.code === RPC_INTERNAL ? "failed" : "invalid", error.message));
    else pending.resolve(message.result);
  }

  async #answer({ id, params }: Message): Promise<void> {
    if (!this.#approve || !params) {
      this.#send({ id, error: { code: -32601, message: "there is no approver" } });
      return;
    }
    const { subject = "", access = "", detail, session_choice: offersSession } = params;
    const answer = await this.#approve({ subject, access, detail: detail ?? "", offersSession });
    const content = { ok: answer === true || answer === "session", remember: answer === "session" };
    this.#send({ id, result: { action: "accept", content } });
  }
}

/** JSON would turn such a number into null, which stands for an argument that is not given. */
function refuseNotFinite(name: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value))
    throw new StileError("invalid", `${name} must be a finite number`);
  return value;
}

function encode(message: object): string {
  return `${JSON.stringify({ jsonrpc: "2.0", ...message }, refuseNotFinite)}\n`;
}
