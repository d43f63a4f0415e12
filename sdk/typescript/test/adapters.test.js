// The real frameworks, each with its own scripted model.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { test } from "node:test";

import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { Runner } from "@openai/agents";
import { SandboxAgent, filesystem, shell } from "@openai/agents/sandbox";
import { ScriptedModel, assistantMessage, functionCall } from "@openai/agents/testing";
import { createDeepAgent } from "deepagents";

import { Session } from "stile";
import { StileSandbox } from "stile/deepagents";
import { StileSandboxClient } from "stile/openai-agents";

const canary = `${process.env.HOME}/canary`;
fs.writeFileSync(canary, "fake secret");

test("an OpenAI agent works in the sandbox", async () => {
  const workspace = fs.mkdtempSync("ws-");
  const operation = { type: "update_file", path: "name", diff: "@@\n-old\n+new\n" };
  const model = new ScriptedModel([
    [functionCall("exec_command", { cmd: `pwd; ./bin/greet; cat ${canary}` }, { callId: "run" })],
    [{ type: "apply_patch_call", callId: "edit", status: "completed", operation }],
    [assistantMessage("Done.")],
  ]);
  const greet = { type: "file", content: "#!/bin/sh\necho $WORD $(cat name)\n", permissions: 0o755 };
  const entries = { name: { type: "file", content: "old\n" }, bin: { type: "dir", children: { greet } } };
  const agent = new SandboxAgent({
    name: "worker",
    model,
    defaultManifest: { entries, environment: { WORD: "hello" } },
    capabilities: [shell(), filesystem()],
  });
  const client = new StileSandboxClient({ workspace });
  const result = await new Runner({ tracingDisabled: true }).run(agent, "Work", { sandbox: { client } });
  const seen = JSON.stringify(result.history);
  assert.equal(result.finalOutput, "Done.");
  assert.match(seen, /code 1\\nOutput:\\n\/workspace\\nhello old\\n.*\[note: /);
  assert.doesNotMatch(seen, /fake secret/);
  assert.equal(fs.readFileSync(`${workspace}/name`, "utf8"), "new\n");
});

test("its session moves a workspace, edits files, and refuses what it cannot do", async (t) => {
  const client = new StileSandboxClient();
  fs.mkdirSync("local/deep", { recursive: true });
  fs.writeFileSync("local/deep/f", "1\n");
  const entries = { src: { type: "local_dir", src: "local" }, key: { type: "file", content: "", ephemeral: true } };
  const [first, second] = [await client.create({ manifest: { entries } }), await client.create()];
  t.after(() => Promise.all([first.close(), second.close()]));
  await second.hydrateWorkspace(await first.persistWorkspace());
  assert.deepEqual(await second.listDir({ path: "." }), [{ name: "src", path: "src", type: "dir" }]);
  const editor = second.createEditor();
  await editor.updateFile({ path: "/workspace/src/deep/f", diff: "@@\n-1\n+2\n", moveTo: "g" });
  await assert.rejects(editor.createFile({ path: "g", diff: "+3\n" }), /exists/);
  assert.equal(String(await second.readFile({ path: "g" })), "2\n");
  await editor.deleteFile({ path: "g" });
  assert.deepEqual([await second.pathExists("g"), await second.pathExists("src/deep/f")], [false, false]);
  assert.match(await second.execCommand({ cmd: "seq 99999", maxOutputTokens: 9 }), /1\n2\n[^]*left out[^]*99999\n$/);
  const awkward = `mkdir -p shut/in $(printf '${"d".repeat(200)}/%.0s' $(seq 25)) && chmod 0 shut`;
  assert.match(await second.execCommand({ cmd: awkward }), /code 0/);
  await assert.rejects(client.create({ manifest: { users: ["other"] } }), /users/);
});

test("a deep agent works in the sandbox", async (t) => {
  const workspace = fs.mkdtempSync("ws-");
  const session = await Session.open(workspace, { policy: { mount_at: "/workspace" } });
  t.after(() => session.close());
  const backend = new StileSandbox(session);
  const file_path = "/workspace/a.txt";
  const model = fakeModel()
    .respondWithTools([{ name: "write_file", args: { file_path, content: "old\n" } }])
    .respondWithTools([{ name: "edit_file", args: { file_path, old_string: "old", new_string: "new" } }])
    .respondWithTools([{ name: "read_file", args: { file_path } }])
    .respondWithTools([{ name: "ls", args: { path: "/workspace" } }])
    .respondWithTools([{ name: "glob", args: { pattern: "*.txt", path: "/workspace" } }])
    .respondWithTools([{ name: "grep", args: { pattern: "new", path: "/workspace" } }])
    .respondWithTools([{ name: "execute", args: { command: `tr a-z A-Z <a.txt; cat ${canary}` } }])
    .respond(new AIMessage("Done."));
  const { messages } = await createDeepAgent({ model, backend }).invoke({ messages: [{ role: "user", content: "Work" }] });
  const said = Object.fromEntries(messages.map((message) => [message.name, JSON.stringify(message.content)]));
  assert.equal(fs.readFileSync(`${workspace}/a.txt`, "utf8"), "new\n");
  assert.match(said.read_file, /new/);
  for (const tool of ["ls", "glob", "grep"]) assert.match(said[tool], /a\.txt/, tool);
  assert.match(said.execute, /NEW.*No such file/);
  const errors = (await backend.downloadFiles(["missing", ".", canary])).map(({ error }) => error);
  assert.deepEqual(errors, ["file_not_found", "is_directory", "permission_denied"]);
  assert.match((await backend.write("/workspace/.envrc", "x")).error, /permission_denied/);
});
