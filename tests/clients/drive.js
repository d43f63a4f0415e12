// drive.js CLIENT SCENARIO STILE: runs one scenario through an official MCP client, in the current folder.
import assert from "node:assert/strict";
import fs from "node:fs";
import { setTimeout as pause } from "node:timers/promises";

const [kind, scenario, stile] = process.argv.slice(2);
const info = { name: "stile-tests", version: "1" };

// The two packages differ only in their imports and in where options go.
async function connect(flags, answer) {
  const options = { capabilities: answer ? { elicitation: { form: {} } } : {} };
  const server = { command: stile, args: ["mcp", ...flags], env: process.env };
  let client, transport, key, callTool;
  if (kind === "sdk") {
    const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
    const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
    key = (await import("@modelcontextprotocol/sdk/types.js")).ElicitRequestSchema;
    client = new Client(info, options);
    transport = new StdioClientTransport(server);
    callTool = (params, more) => client.callTool(params, undefined, more);
  } else {
    const { Client } = await import("@modelcontextprotocol/client");
    const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
    key = "elicitation/create";
    client = new Client(info, kind === "stateless" ? { ...options, versionNegotiation: { mode: "auto" } } : options);
    transport = new StdioClientTransport(server);
    callTool = (params, more) => client.callTool(params, more);
  }
  if (answer) client.setRequestHandler(key, (request) => answer(request.params));
  client.onerror = (error) => {
    console.error(error);
    process.exitCode = 1;
  };
  await client.connect(transport);
  if (kind !== "sdk") assert.equal(client.getNegotiatedProtocolVersion(), kind === "stateless" ? "2026-07-28" : "2025-11-25");
  const call = async (name, args, more) => {
    const reply = await callTool({ name, arguments: args }, more);
    assert.equal(reply.isError, reply.structuredContent.status !== "ok");
    return { ...reply.structuredContent, text: reply.content[0].text };
  };
  const ok = async (...args) => {
    const result = await call(...args);
    assert.ok(result.status === "ok" && !result.exit_code, result.text);
    return result;
  };
  return { client, call, ok };
}

const scenarios = {
  async task() {
    const { client, call, ok } = await connect(["--auto"]);
    const names = (await client.listTools()).tools.map((tool) => tool.name);
    assert.deepEqual(names.sort(), ["delete_file", "job", "move_file", "patch", "read_file", "search_files", "terminal", "write_file"]);

    const path = (await ok("search_files", { pattern: "Helo" })).text.match(/\S+\.c\b/)[0];
    assert.match((await ok("read_file", { path })).text, /"Helo, world/);
    await ok("patch", { path, old_string: "Helo", new_string: "Hello" });
    assert.ok((await ok("terminal", { command: "make" })).changed.includes("greeter"));
    const started = await ok("terminal", { command: "./greeter 8123", background: true });
    const id = started.job_id;
    for (let said = started.text; !said.includes("listening"); await pause(10))
      said = (await ok("job", { action: "read", id })).text;

    const query = { command: "cat </dev/tcp/127.0.0.1/8123" };
    assert.equal((await ok("terminal", query)).stdout, "Hello, world\n");
    assert.equal((await call("job", { action: "stop", id })).running, false);
    assert.match((await call("terminal", query)).stderr, /Connection refused/);
    await client.close();
  },

  async debug() {
    const { client, ok } = await connect(["--auto"]);
    await ok("write_file", { path: "spin.c", content: 'int puts(const char *), answer = 6 * 7;\nint main(void) {\n  puts("spin" "ning");\n  for (;;);\n}\n' });
    await ok("terminal", { command: "cc -g -o spin spin.c" });
    const { job_id: id, text } = await ok("terminal", { command: "gdb -q ./spin", background: true, pty: true });
    const until = async (pattern, said) => {
      while (!pattern.test(said)) said += (await ok("job", { action: "read", id, wait: 1 })).text;
    };
    const type = async (input, pattern) => until(pattern, (await ok("job", { action: "write", id, input })).text);
    await until(/\(gdb\)/, text);
    await type("tbreak 3\nrun\n", /Temporary breakpoint 1, main/);
    await type("continue\n", /spinning/);
    await until(/received signal SIGINT/, (await ok("job", { action: "interrupt", id })).text);
    await type("print answer\n", /\$1 = 42/);
    assert.equal((await client.callTool({ name: "job", arguments: { action: "stop", id } })).structuredContent.running, false);
    await client.close();
  },

  async screenshot() {
    const { client, ok } = await connect(["--auto"]);
    await ok("write_file", { path: "page.html", content: "<h1>Hello</h1>" });
    await ok("terminal", { command: "chromium --headless --no-sandbox --window-size=320,200 --screenshot=shot.png page.html" });
    const { content } = await client.callTool({ name: "read_file", arguments: { path: "shot.png" } });
    const image = content.find((part) => part.type === "image");
    assert.equal(image.mimeType, "image/png");
    assert.deepEqual(Buffer.from(image.data, "base64"), fs.readFileSync("shot.png"));
    await client.close();
  },

  async venv() {
    const { client, ok } = await connect(["--auto"]);
    const prefix = async () => (await ok("terminal", { command: "python3 -c 'import sys; print(sys.prefix)'" })).stdout.trim();
    await ok("terminal", { command: "/usr/bin/python3 -m venv --without-pip env" });
    await ok("terminal", { command: "source env/bin/activate" });
    assert.equal(await prefix(), `${process.cwd()}/env`);
    await ok("terminal", { command: "deactivate" });
    assert.notEqual(await prefix(), `${process.cwd()}/env`);
    await client.close();
  },

  async confirm() {
    const asked = [];
    const { client, call, ok } = await connect(["--ask"], ({ message }) => {
      asked.push(message);
      return message.includes("touch wanted") ? { action: "accept", content: { ok: true } } : { action: "decline" };
    });
    assert.equal((await call("terminal", { command: "touch unwanted" })).status, "denied");
    await Promise.all([1, 2, 3].map((n) => ok("terminal", { command: `touch wanted${n}` })));
    assert.equal(asked.length, 4);
    assert.deepEqual(fs.readdirSync(".").sort(), ["wanted1", "wanted2", "wanted3"]);
    await client.close();
  },

  async progress_and_cancel() {
    const { client, call, ok } = await connect(["--auto"]);
    const stop = new AbortController();
    let reports = 0;
    const onprogress = () => ++reports && fs.existsSync("up") && stop.abort();
    const command = "flock /tmp/held sh -c 'touch up; sleep 600'";
    await assert.rejects(call("terminal", { command }, { onprogress, signal: stop.signal }));
    assert.ok(reports > 0);
    await ok("terminal", { command: "flock /tmp/held true" });
    await assert.rejects(call("no_such_tool", {}), { code: -32602 });
    await assert.rejects(call("terminal", { command: "echo \ud800" }), { code: -32700 });
    await client.close();
  },
};

await scenarios[scenario]();
