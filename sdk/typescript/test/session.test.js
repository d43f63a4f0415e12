// tests/blackbox/test_typescript.py runs this in a scratch workspace, with a scratch HOME and no network.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { test } from "node:test";

import { Session } from "stile";

const bytes = Buffer.from(Array.from({ length: 2_500_001 }, (_, i) => (i * 7) & 255));

async function open(t, options) {
  const folder = fs.mkdtempSync("ws-");
  const session = await Session.open(folder, options);
  t.after(() => session.close());
  return [session, folder];
}

test("exec and files are exact", async (t) => {
  const [session, folder] = await open(t);
  const [first, second] = await Promise.all([session.exec(["cat"], { input: bytes }), session.write("a/b", bytes)]);
  assert.ok(first.stdout.equals(bytes) && second.changed.includes("a/b"));
  assert.ok(fs.readFileSync(`${folder}/a/b`).equals(await session.read("a/b")));
  const done = await session.exec(["sh", "-c", 'ls; printf "$A" >&2; exit 3'], { cwd: "a", env: { A: "x y" } });
  assert.deepEqual([done.exitCode, String(done.stdout), String(done.stderr)], [3, "b\n", "x y"]);
  assert.match((await session.call("terminal", { command: "echo a\u2028b\u2029c" })).text, /a.+b.+c/s);
  await session.unpack(await session.pack("a"), "copy");
  assert.ok(bytes.equals(await session.read("copy/b")));
  assert.equal((await session.changes())[0].summary, "unpack copy");
  await session.undo();
  assert.ok(!fs.existsSync(`${folder}/copy`));
});

test("errors have codes", async (t) => {
  const [session] = await open(t);
  await assert.rejects(session.read("missing"), { code: "not_found" });
  await assert.rejects(session.read("."), { code: "is_directory" });
  await assert.rejects(session.write("../out", "x"), { code: "denied" });
  await assert.rejects(session.exec(["sleep", "600"], { timeoutMs: 50 }), { code: "timeout" });
  await assert.rejects(session.exec(["yes"], { maxOutput: 9 }), { code: "output_too_long" });
  await assert.rejects(session.exec(["a\0"]), { code: "invalid" });
  for (const options of [{ timeout: 1 }, { timeoutMs: NaN }, { env: ["A=1"] }, { env: { A: undefined } }])
    await assert.rejects(session.exec(["true"], options), { code: "invalid" });
  for (const options of [null, { env: null }, { env: new Map([["A", "1"]]) }, { signal: new AbortController() }])
    await assert.rejects(session.exec(["true"], options), { code: "invalid" });
  await assert.rejects(session.undo({ id: NaN }), { code: "invalid", message: /id must be a finite/ });
  await assert.rejects(session.read("f", { maxOutput: Infinity }), { code: "invalid" });
  await assert.rejects(session.call("terminal", { command: "true" }, { timeoutMs: 1 }), { code: "invalid" });
  await assert.rejects(Session.open({ mode: "safe" }), { code: "invalid" });
  await assert.rejects(Session.open(".", { policy: { timeout: NaN } }), { code: "invalid" });
  await assert.rejects(session.write("f"), { code: "invalid" });
  await assert.rejects(Session.open(".", { memory: "1G" }), { code: "invalid" });
  assert.equal((await session.call("exec", { argv: ["true"] })).status, "invalid");
  await session.close();
  await assert.rejects(session.read("f"), { code: "failed" });
  await assert.rejects(Session.open(".", { policy: { memroy: "1G" } }), { code: "failed", message: /memroy/ });
});

test("output streams, and a signal or a throw kills", async (t) => {
  const [session] = await open(t);
  const stop = new AbortController();
  const long = ["flock", "/tmp/lock", "sh", "-c", "echo up; sleep 600"];
  await assert.rejects(session.exec(long, { signal: stop.signal, onOutput: () => stop.abort() }), { code: "cancelled" });
  await assert.rejects(session.exec(long, { onOutput: () => assert.fail("mine") }), { message: "mine" });
  assert.equal((await session.exec(["flock", "-n", "/tmp/lock", "true"])).exitCode, 0);
});

test("only a yes allows", async (t) => {
  const answers = ["no", false, true];
  const [session] = await open(t, { mode: "ask", approve: async ({ subject }) => subject && answers.shift() });
  for (const status of ["denied", "denied", "ok"])
    assert.equal((await session.call("terminal", { command: "touch f" })).status, status);
});
