import { CAPABILITY, Keeper } from "./keeper.js";
import type { Approver, Request } from "./keeper.js";
import { StileError, check, toResult } from "./results.js";
import type { Change, Fields, Result, Tool } from "./results.js";

export interface SessionOptions {
  /** By default "auto". */
  mode?: "safe" | "ask" | "auto";
  /** The keys of a policy file. */
  policy?: Record<string, unknown>;
  /** The flags of `stile mcp`. */
  flags?: readonly string[];
  /** What stile itself starts with. By default this process's variables. */
  environ?: NodeJS.ProcessEnv;
  /** Without it, a call that needs approval is denied. */
  approve?: Approver;
}

export interface ExecOptions {
  input?: Uint8Array | string;
  cwd?: string;
  env?: Record<string, string>;
  timeoutMs?: number;
  maxOutput?: number;
  capabilities?: readonly string[];
  /** For a server or the like: what others write meanwhile is kept apart from its changes. */
  lasting?: boolean;
  /** Kills the command. The promise settles once all its processes are dead. */
  signal?: AbortSignal;
  /** Takes the output as it comes, in place of the result. */
  onOutput?: Request["onOutput"];
}

type Streams = Pick<ExecOptions, "input" | "signal" | "onOutput">;

function isPlainObject(value: unknown): value is object {
  return Object.prototype.toString.call(value) === "[object Object]";
}

/** For callers without types. A limit that was misspelt must not be lost. */
function refuseUnknown(options: unknown, known: string[]): void {
  if (!isPlainObject(options)) throw new StileError("invalid", "the options must be an object");
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw new StileError("invalid", `unknown option ${unknown}; the options are ${known.join(", ")}`);
}

function toBytes(data: unknown): Uint8Array {
  if (typeof data === "string") return Buffer.from(data);
  if (data instanceof Uint8Array) return data;
  throw new StileError("invalid", "the data must be a string or a Uint8Array");
}

export class Session implements AsyncDisposable {
  readonly #keeper: Keeper;

  private constructor(keeper: Keeper) {
    this.#keeper = keeper;
  }

  static async open(workspace = ".", options: SessionOptions = {}): Promise<Session> {
    if (typeof workspace !== "string") throw new StileError("invalid", "the workspace must be a path");
    refuseUnknown(options, ["mode", "policy", "flags", "approve", "environ"]);
    const { mode, policy, flags = [], approve, environ } = options;
    const keeper = new Keeper(workspace, { ...policy, mode: mode ?? policy?.mode ?? "auto" }, flags, environ, approve);
    const params = {
      protocolVersion: "2025-11-25",
      capabilities: { elicitation: {}, experimental: { [CAPABILITY]: {} } },
      clientInfo: { name: "stile for TypeScript", version: "0.1.0" },
    };
    const greeting = (await keeper.request({ method: "initialize", params })) as typeof params;
    if (CAPABILITY in Object(greeting.capabilities.experimental)) return new Session(keeper);
    await keeper.close();
    throw new StileError("failed", "the stile program does not match this package. Install them together");
  }

  get isOpen(): boolean {
    return this.#keeper.isOpen;
  }

  /** Ends every call and job, and waits for that. */
  close(): Promise<void> {
    return this.#keeper.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Runs a program, without a shell. It resolves whatever the exit code, and rejects if there is none to give. */
  async exec(argv: readonly string[], options: ExecOptions = {}): Promise<Result> {
    refuseUnknown(options, [
      "input", "cwd", "env", "timeoutMs", "maxOutput", "capabilities", "lasting", "signal", "onOutput",
    ]);
    const { cwd, env = {}, timeoutMs, maxOutput, capabilities, lasting } = options;
    const isBad = ([name, value]: [string, unknown]) => name.includes("=") || typeof value !== "string";
    if (!isPlainObject(env) || Object.entries(env).some(isBad))
      throw new StileError("invalid", "env must be an object of strings, with no = in a name");
    if (timeoutMs !== undefined && !Number.isFinite(timeoutMs))
      throw new StileError("invalid", "timeoutMs must be a finite number");
    const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
    const timeout = timeoutMs === undefined ? undefined : timeoutMs / 1000;
    const sent = { argv, cwd, env: variables, timeout, max_output: maxOutput, capabilities, lasting };
    return this.#operate("exec", sent, options);
  }

  async read(path: string, options: { maxOutput?: number } = {}): Promise<Buffer> {
    refuseUnknown(options, ["maxOutput"]);
    return (await this.#operate("read", { path, max_output: options.maxOutput })).stdout;
  }

  /** Creates or replaces the file, with any missing folders. A note says if the change is held. */
  async write(path: string, data: Uint8Array | string): Promise<Result> {
    return this.#operate("write", { path }, { input: toBytes(data) });
  }

  /** The folder as a tar archive. */
  async pack(path = ".", options: { exclude?: readonly string[]; maxOutput?: number } = {}): Promise<Buffer> {
    refuseUnknown(options, ["exclude", "maxOutput"]);
    return (await this.#operate("pack", { path, exclude: options.exclude, max_output: options.maxOutput })).stdout;
  }

  async unpack(archive: Uint8Array, path = ".", options: { capabilities?: readonly string[] } = {}): Promise<Result> {
    refuseUnknown(options, ["capabilities"]);
    return this.#operate("unpack", { path, ...options }, { input: archive });
  }

  /** The calls that changed files, newest first. */
  async changes(options: { limit?: number; diff?: boolean } = {}): Promise<Change[]> {
    return (await this.#operate("changes", options)).fields.records as Change[];
  }

  undo(options: { id?: number; force?: boolean } = {}): Promise<Result> {
    return this.#operate("undo", options);
  }

  redo(options: { id?: number; force?: boolean } = {}): Promise<Result> {
    return this.#operate("redo", options);
  }

  /** To offer to a model. */
  async tools(): Promise<Tool[]> {
    return ((await this.#keeper.request({ method: "tools/list", params: {} })) as { tools: Tool[] }).tools;
  }

  /** A model's tool call. A refusal is a result too, and its `text` is what the model should read. */
  async call(tool: string, args: object = {}, options: { signal?: AbortSignal } = {}): Promise<Result> {
    refuseUnknown(options, ["signal"]);
    return this.#send("tools/call", { name: tool, arguments: args }, options);
  }

  async #operate(name: string, args: object, streams: Streams = {}): Promise<Result> {
    return check(await this.#send("stile/operate", { name, arguments: args }, streams));
  }

  async #send(method: string, params: object, { input, signal, onOutput }: Streams): Promise<Result> {
    if (signal && !(signal instanceof AbortSignal)) throw new StileError("invalid", "signal must be an AbortSignal");
    const kept = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    const fields = await this.#keeper.request({
      method,
      params,
      signal,
      input: toBytes(input ?? ""),
      onOutput: onOutput ?? ((stream, bytes) => kept[stream].push(bytes)),
    });
    return toResult(fields as Fields, kept.stdout, kept.stderr);
  }
}
