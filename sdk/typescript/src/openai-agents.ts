/** A sandbox client for the OpenAI Agents SDK. What it cannot honour is an error. */
import { isUtf8 } from "node:buffer";
import { execFile } from "node:child_process";
import * as fs from "node:fs/promises";
import { tmpdir } from "node:os";
import { posix } from "node:path";
import { promisify } from "node:util";

import { applyDiff } from "@openai/agents";
import type { Editor, ToolOutputImage } from "@openai/agents";
import { normalizeSandboxClientCreateArgs, permissionsForSandboxEntry } from "@openai/agents/sandbox";
import type * as sandbox from "@openai/agents/sandbox";

import { StileError, check } from "./results.js";
import type { Result } from "./results.js";
import { runScript } from "./script.js";
import { Session } from "./session.js";
import type { SessionOptions } from "./session.js";

const BYTES_PER_TOKEN = 4;
const DEFAULT_TOKENS = 10_000;

export interface StileSandboxOptions extends SessionOptions {
  /** By default a new folder, which is removed with the session, as are its checkpoints and audit trail. */
  workspace?: string;
  /** For each command. By default ten minutes. */
  timeoutMs?: number;
  [more: string]: unknown;
}

function refuse(unsupported: unknown, what: string): void {
  if (unsupported) throw new StileError("invalid", `stile's sandbox does not support ${what}`);
}

/** A command may have left a folder that its owner cannot enter, or a tree too deep for fs.rm. */
async function removeScratch(folder: string): Promise<void> {
  const script = 'rm -rf "$0" || { chmod -R u+rwX "$0"; rm -rf "$0"; }';
  await promisify(execFile)("/bin/sh", ["-c", `{ ${script}; } 2>/dev/null`, posix.resolve(folder)]);
}

const withNotes = ({ notes }: Result) => (notes.length ? { output: notes.join("\n") } : undefined);

export class StileSandboxSession implements sandbox.SandboxSession {
  readonly #timeoutMs: number | undefined;
  readonly #scratch: string | undefined;

  constructor(
    readonly session: Session,
    readonly state: sandbox.SandboxSessionState,
    options: { timeoutMs?: number; scratch?: string },
  ) {
    this.#timeoutMs = options.timeoutMs;
    this.#scratch = options.scratch;
  }

  running(): Promise<boolean> {
    return Promise.resolve(this.session.isOpen);
  }

  async close(): Promise<void> {
    await this.session.close();
    if (this.#scratch) await removeScratch(this.#scratch);
  }

  /** It runs to its end, without a terminal. The shell is no login shell, which would replace the user's PATH. */
  async execCommand({ cmd, workdir, shell, maxOutputTokens, runAs }: sandbox.ExecCommandArgs): Promise<string> {
    refuse(runAs, "runAs");
    const { output, exitCode } = await runScript(this.session, cmd, {
      shell,
      cwd: workdir === "" ? undefined : workdir,
      env: this.state.environment,
      timeoutMs: this.#timeoutMs,
      keptBytes: (maxOutputTokens ?? DEFAULT_TOKENS) * BYTES_PER_TOKEN,
    });
    const ending = exitCode === null ? "Process did not finish" : `Process exited with code ${String(exitCode)}`;
    return `${ending}\nOutput:\n${output}`;
  }

  createEditor(runAs?: string): Editor {
    refuse(runAs, "runAs");
    const { session } = this;
    const remove = async (path: string) => check(await session.call("delete_file", { path }));
    return {
      createFile: async ({ path, diff }) => {
        if (await this.pathExists(path)) throw new StileError("invalid", `${path} exists already`);
        return withNotes(await session.write(path, applyDiff("", diff, "create")));
      },
      updateFile: async ({ path, diff, moveTo }) => {
        const old = await session.read(path);
        if (!isUtf8(old)) throw new StileError("invalid", `${path} is not UTF-8, and was not changed`);
        const edited = applyDiff(old.toString(), diff);
        if (moveTo) check(await session.call("move_file", { path, to: moveTo }));
        return withNotes(await session.write(moveTo ?? path, edited));
      },
      deleteFile: async ({ path }) => withNotes(await remove(path)),
    };
  }

  async viewImage({ path, runAs }: sandbox.ViewImageArgs): Promise<ToolOutputImage> {
    refuse(runAs, "runAs");
    const result = check(await this.session.call("read_file", { path }));
    const image = result.fields.image as { mimeType: string; data: string } | undefined;
    if (!image) throw new StileError("invalid", `${path} is no image that can be shown`);
    return { type: "image", image: { data: Buffer.from(image.data, "base64"), mediaType: image.mimeType } };
  }

  async readFile({ path, runAs, maxBytes }: sandbox.ReadFileArgs): Promise<Uint8Array> {
    refuse(runAs, "runAs");
    return (await this.session.read(path)).subarray(0, maxBytes);
  }

  async listDir({ path, runAs }: sandbox.ListDirectoryArgs): Promise<sandbox.SandboxDirectoryEntry[]> {
    refuse(runAs, "runAs");
    const listing = await this.#run(["find", ".", "-mindepth", "1", "-maxdepth", "1", "-printf", "%y%f\\0"], path);
    const entry = (line: string): sandbox.SandboxDirectoryEntry => ({
      name: line.slice(1),
      path: posix.join(path, line.slice(1)),
      type: line.startsWith("f") ? "file" : line.startsWith("d") ? "dir" : "other",
    });
    return listing.split("\0").slice(0, -1).map(entry);
  }

  async pathExists(path: string): Promise<boolean> {
    return (await this.session.exec(["test", "-e", path])).exitCode === 0;
  }

  async directoryExists(path: string): Promise<boolean> {
    return (await this.session.exec(["test", "-d", path])).exitCode === 0;
  }

  async materializeEntry({ path, entry, runAs }: sandbox.MaterializeEntryArgs): Promise<void> {
    refuse(runAs ?? entry.group, "runAs or groups");
    const place = posix.resolve(this.state.manifest.root, path);
    if (entry.type === "file") {
      await this.session.write(place, entry.content);
    } else if (entry.type === "local_file") {
      await this.session.write(place, await fs.readFile(entry.src));
      if ((await fs.stat(entry.src)).mode & 0o100) await this.#run(["chmod", "+x", place]);
    } else if (entry.type === "local_dir") {
      const options = { cwd: entry.src, encoding: "buffer", maxBuffer: 1 << 30 } as const;
      await this.session.unpack((await promisify(execFile)("/bin/tar", ["-c", "."], options)).stdout, place);
    } else if (entry.type === "dir") {
      await this.#run(["mkdir", "-p", place]);
      for (const [name, child] of Object.entries(entry.children ?? {}))
        await this.materializeEntry({ path: posix.join(place, name), entry: child });
    } else {
      refuse(true, `entries of the type ${entry.type}`);
    }
    if (entry.permissions !== undefined)
      await this.#run(["chmod", (permissionsForSandboxEntry(entry.permissions).toMode() & 0o777).toString(8), place]);
  }

  async applyManifest(manifest: sandbox.Manifest, runAs?: string): Promise<void> {
    refuse(manifest.users.length + manifest.groups.length, "users or groups");
    refuse(manifest.extraPathGrants.length, "extraPathGrants. Give `read` or `add_dir` in its policy");
    this.state.environment = { ...this.state.environment, ...(await manifest.resolveEnvironment()) };
    for (const [path, entry] of Object.entries(manifest.validatedEntries()))
      await this.materializeEntry({ path, entry, runAs });
  }

  persistWorkspace(): Promise<Uint8Array> {
    return this.session.pack(".", { exclude: [...this.state.manifest.ephemeralPersistencePaths()] });
  }

  async hydrateWorkspace(data: sandbox.WorkspaceArchiveData, options?: sandbox.WorkspaceArchiveOptions): Promise<void> {
    refuse(options?.archiveLimits, "archiveLimits");
    await this.session.unpack(typeof data === "string" ? Buffer.from(data) : new Uint8Array(data));
  }

  async #run(argv: string[], cwd?: string): Promise<string> {
    const result = await this.session.exec(argv, { cwd: cwd === "" ? undefined : cwd });
    if (result.exitCode !== 0) throw new StileError("invalid", result.stderr.toString() + result.text, result);
    return result.stdout.toString();
  }
}

export class StileSandboxClient implements sandbox.SandboxClient<StileSandboxOptions> {
  readonly backendId = "stile";

  constructor(readonly options: StileSandboxOptions = {}) {}

  async create(
    args?: sandbox.SandboxClientCreateArgs<StileSandboxOptions> | sandbox.Manifest,
    more?: StileSandboxOptions,
  ): Promise<StileSandboxSession> {
    const { manifest, snapshot, archiveLimits, options: given } = normalizeSandboxClientCreateArgs(args, more);
    refuse(snapshot && snapshot.type !== "noop", "snapshots. Use persistWorkspace, or a workspace that lasts");
    refuse(archiveLimits, "archiveLimits");
    const { workspace: named, timeoutMs, ...options } = { ...this.options, ...given };
    const scratch = named === undefined ? await fs.mkdtemp(posix.join(tmpdir(), "stile-")) : undefined;
    const workspace = named ?? `${String(scratch)}/workspace`;
    const policy = { ...this.options.policy, ...given?.policy, mount_at: manifest.root };
    let session: Session | undefined;
    try {
      if (scratch) {
        await fs.mkdir(workspace);
        options.environ = { ...(options.environ ?? process.env), XDG_STATE_HOME: `${scratch}/state` };
      }
      session = await Session.open(workspace, { ...options, policy });
      const made = new StileSandboxSession(session, { manifest, workspaceReady: true }, { timeoutMs, scratch });
      await made.applyManifest(manifest);
      return made;
    } catch (error) {
      await session?.close();
      if (scratch) await removeScratch(scratch);
      throw error;
    }
  }
}
