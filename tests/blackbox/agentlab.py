"""The real agent clients, and a scripted model that stands in for their providers."""
import http.server
import itertools
import json
import os
import subprocess
from dataclasses import dataclass

from harness import need
from secretlab import Seen, read_body, reply

CLIENTS = "/opt/stile-test-agents/bin"
KEY = "sk-fake-" + "0Model1Key2For3Tests4Only5abcdefgh"
HOSTS = ["api.anthropic.com", "platform.claude.com", "api.openai.com", "auth.openai.com", "chatgpt.com",
         "generativelanguage.googleapis.com", "oauth2.googleapis.com", "cloudcode-pa.googleapis.com", "a.lab.test"]
DONE = "ALL-DONE"


@dataclass
class Agent:
    name: str
    key: str  # its variable
    base: str  # and that of its base URL
    base_path: str
    headless: list
    resume: list

    def shell(self, command):
        """This and the next two each give a tool's name and its arguments."""
        return {"claude": ("Bash", {"command": command}), "codex": ("exec_command", {"cmd": command}),
                "gemini": ("run_shell_command", {"command": command}),
                "opencode": ("bash", {"command": command, "description": "run"})}[self.name]

    def read(self, path):
        return {"claude": ("Read", {"file_path": str(path)}), "codex": self.shell(f"cat {path}"),
                "gemini": ("read_file", {"file_path": str(path)}),
                "opencode": ("read", {"filePath": str(path)})}[self.name]

    def write(self, path, line):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\n"
        return {"claude": ("Write", {"file_path": str(path), "content": line + "\n"}), "codex": ("apply_patch", patch),
                "gemini": ("write_file", {"file_path": str(path), "content": line + "\n"}),
                "opencode": ("write", {"filePath": str(path), "content": line + "\n"})}[self.name]


AGENTS = {agent.name: agent for agent in [
    Agent("claude", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "", ["-p"], ["--continue", "-p"]),
    Agent("codex", "CODEX_API_KEY", "OPENAI_BASE_URL", "/v1", ["-m", "gpt-5.5", "exec"],
          ["-m", "gpt-5.5", "exec", "resume", "--last"]),
    Agent("gemini", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "", ["-m", "gemini-2.5-flash", "-p"],
          ["-m", "gemini-2.5-flash", "--resume", "latest", "-p"]),
    Agent("opencode", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/v1", ["run", "-m", "anthropic/claude-sonnet-4-5"],
          ["run", "-m", "anthropic/claude-sonnet-4-5", "--continue"])]}


def events(request, items):
    lines = (f"event: {item.get('type')}\n" * ("type" in item) + f"data: {json.dumps(item)}\n\n" for item in items)
    reply(request, 200, "".join(lines).encode(), Content_Type="text/event-stream")


class Model:
    """Answers each request that offers tools with the next entry of `script`: a tool's name and arguments, or a
    function that gives them. After the last it says DONE. `results` is what the tools gave, and `seen` every request.
    `pages` answers other paths."""

    def __init__(self, net):
        self.script, self.results, self.seen, self.pages = [], [], [], {}
        self._numbers, self._played = itertools.count(), {}
        model = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                model.handle(self)

            do_POST = do_HEAD = do_GET

            def log_message(self, *_):
                pass

        net.lab.names.update(dict.fromkeys(HOSTS, "127.0.0.1"))
        net.lab.certify(HOSTS)
        for port in 443, 8099:
            net.lab.serve(port, lambda stream: Handler(stream, ("", 0), None), "127.0.0.1", tls=port == 443)

    def play(self, script):
        """Starts afresh."""
        self.script, self.results, self.seen, self._played = script, [], [], {}

    def next(self, has_tools, results):
        if not has_tools:
            return None
        self.results = results
        if len(results) < len(self.script) and len(results) not in self._played:
            entry = self.script[len(results)]
            self._played[len(results)] = entry() if callable(entry) else entry
        return self._played.get(len(results))

    def handle(self, request):
        raw = read_body(request)
        if request.headers["Content-Encoding"] == "zstd":
            raw = subprocess.run([f"{CLIENTS}/zstd", "-d"], input=raw, capture_output=True, check=True).stdout
        self.seen.append(Seen(request.command, request.headers["Host"] + request.path, dict(request.headers), raw))
        path = request.path.partition("?")[0]
        if path in self.pages:
            reply(request, 200, json.dumps(self.pages[path]).encode(), Content_Type="application/json")
        elif request.headers["Upgrade"]:
            reply(request, 426)
        elif path.endswith("/messages"):
            self.anthropic(request, json.loads(raw))
        elif path.endswith("/responses"):
            self.openai(request, json.loads(raw))
        elif path.endswith("streamGenerateContent"):
            self.google(request, json.loads(raw))
        else:
            reply(request, 404, b"{}", Content_Type="application/json")

    def anthropic(self, request, body):
        parts = [part for message in body["messages"] if isinstance(message["content"], list)
                 for part in message["content"]]
        call = self.next(body.get("tools"), [str(part["content"]) for part in parts if part["type"] == "tool_result"])
        number = next(self._numbers)
        block = {"type": "tool_use", "id": f"t{number}", "name": call[0], "input": {}} if call else {
            "type": "text", "text": ""}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])} if call else {
            "type": "text_delta", "text": DONE}
        usage = {"input_tokens": 1, "output_tokens": 1}
        events(request, [
            {"type": "message_start", "message": {"id": f"m{number}", "type": "message", "role": "assistant",
                                                  "model": body["model"], "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta}, {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
            {"type": "message_stop"}])

    def openai(self, request, body):
        results = [str(item["output"]) for item in body["input"] if item.get("type", "").endswith("_output")]
        call, number = self.next(body.get("tools"), results), next(self._numbers)
        if not call:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": DONE}]}
        elif isinstance(call[1], str):
            item = {"type": "custom_tool_call", "call_id": f"c{number}", "name": call[0], "input": call[1]}
        else:
            namespace, _, name = call[0].rpartition("/")
            item = {"type": "function_call", "call_id": f"c{number}", "name": name, "arguments": json.dumps(call[1]),
                    "namespace": namespace or None}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        events(request, [{"type": "response.created", "response": {"id": f"r{number}"}},
                         {"type": "response.output_item.done", "output_index": 0, "item": item},
                         {"type": "response.completed", "response": {"id": f"r{number}", "usage": usage}}])

    def google(self, request, body):
        inner = body.get("request", body)
        parts = [part for content in inner["contents"] for part in content["parts"]]
        call = self.next(inner.get("tools"), [str(part["functionResponse"]["response"]) for part in parts
                                              if "functionResponse" in part])
        part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": DONE}
        answer = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
                  "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2}}
        events(request, [answer if inner is body else {"response": answer}])


def prepare(net, agent):
    """Gives the box the agent and its key, and returns its model. The providers' names lead to the lab's loopback."""
    need(os.path.exists(f"{CLIENTS}/{agent.name}"), "the agent clients of scripts/setup-tools")
    model = Model(net)
    net.env.update({"PATH": f"{CLIENTS}:{net.env['PATH']}", agent.key: KEY, "SSL_CERT_FILE": str(net.lab.certificate)})
    return model
