"""A raw JSON-lines MCP client for `stile mcp` in a Box.

    with Mcp(box, "--auto") as mcp:
        assert mcp.call("terminal", command="echo hi")["stdout"] == "hi\\n"
        slow = mcp.start("terminal", command="sleep 60")
        mcp.cancel(slow)

It has no threads: messages are read, and questions answered, while the test waits for something.
"""
import itertools
import json
import os
import select
import subprocess

from harness import PATIENCE

LEGACY = "2025-11-25"
MODERN = "2026-07-28"
META = "io.modelcontextprotocol/"

YES = {"action": "accept", "content": {"ok": True}}
YES_FOR_SESSION = {"action": "accept", "content": {"ok": True, "remember": True}}
NO = {"action": "decline"}


class Mcp:
    """`answer` replies to questions: one of the constants above, or a function from the question's text to one of them
    (or to None, to leave it open). Without it the client declares that it cannot ask. `version=None` skips the
    handshake. Other options go to Box.start."""

    def __init__(self, box, *flags, version=LEGACY, answer=None, **options):
        self.version = version
        self.answer = answer
        self.capabilities = {"elicitation": {"form": {}}} if answer else {}
        self.questions = []  # the text of each question so far
        self.notifications = []
        self.responses = {}  # by id, until they are collected
        self._calls = {}
        self._ids = itertools.count(1)
        self._unread = b""
        self.process = box.start("mcp", *flags, stdin=subprocess.PIPE, text=False, **options)
        if version not in (None, MODERN):
            self.greeting = self.request("initialize", {
                "protocolVersion": version, "capabilities": self.capabilities,
                "clientInfo": {"name": "tests", "version": "1"}})["result"]
            self.send({"method": "notifications/initialized"})

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        running = self.process.returncode is None
        status, errors = self.close()
        assert kind or not running or status == 0, errors

    def close(self):
        """Ends the input, and gives the exit status and standard error."""
        if self.process.stdout.closed:
            return self.process.wait(PATIENCE), ""
        try:
            errors = self.process.communicate(timeout=PATIENCE)[1]
        finally:
            self.process.kill()
        return self.process.returncode, (errors or b"").decode(errors="replace")

    def call(self, tool, arguments=None, **more):
        """The result object of one call."""
        return self.result(self.start(tool, arguments, **more))

    def whole(self, tool, **arguments):
        """The protocol's result of a call that asks nothing."""
        return self.request("tools/call", {"name": tool, "arguments": arguments})["result"]

    def out(self, command, **more):
        """The output of a terminal command that must succeed."""
        result = self.call("terminal", command=command, **more)
        assert (result["status"], result["exit_code"]) == ("ok", 0), result
        return result["stdout"]

    def start(self, tool, arguments=None, **more):
        """Sends a call without waiting, and gives its id."""
        params = {"name": tool, "arguments": {**(arguments or {}), **more}}
        number = self.post("tools/call", params)
        self._calls[number] = params
        return number

    def result(self, number):
        """Waits for a started call. `text` is what a model reads; a tool off the surface gives its refusal too."""
        params = self._calls.pop(number)
        response = self.response(number)
        while response.get("result", {}).get("resultType") == "input_required":
            asked = response["result"]
            answers = {key: self._reply(question) for key, question in asked["inputRequests"].items()}
            response = self.request(
                "tools/call", {**params, "inputResponses": answers, "requestState": asked["requestState"]})
        if "error" in response:
            assert "status" in response["error"].get("data", {}), response
            return response["error"]["data"]
        return {**response["result"]["structuredContent"], "text": response["result"]["content"][0]["text"]}

    def cancel(self, number):
        """No response follows."""
        self.send({"method": "notifications/cancelled", "params": {"requestId": number}})

    def tools(self):
        return self.request("tools/list")["result"]["tools"]

    def request(self, method, params=None):
        """The whole response to any request."""
        return self.response(self.post(method, params))

    def post(self, method, params=None):
        number = next(self._ids)
        if self.version == MODERN:
            meta = {META + "protocolVersion": MODERN, META + "clientCapabilities": self.capabilities}
            params = {**(params or {}), "_meta": {**meta, **(params or {}).get("_meta", {})}}
        self.send({"id": number, "method": method, **({} if params is None else {"params": params})})
        return number

    def response(self, number):
        while number not in self.responses:
            self.step()
        return self.responses.pop(number)

    def step(self):
        """Reads one message, files or answers it, and gives it."""
        message = self.receive()
        if "method" not in message:
            self.responses[message.get("id")] = message
        elif "id" not in message:
            self.notifications.append(message)
        elif reply := self._reply(message):
            self.send({"id": message["id"], "result": reply})
        return message

    def _reply(self, question):
        assert question["method"] == "elicitation/create" and self.answer, question
        self.questions.append(question["params"]["message"])
        return self.answer(self.questions[-1]) if callable(self.answer) else self.answer

    def send(self, message):
        self.send_bytes(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def send_bytes(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def receive(self):
        while b"\n" not in self._unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "the server is silent"
            data = os.read(self.process.stdout.fileno(), 1 << 16)
            assert data, f"the server ended: {self.close()}"
            self._unread += data
        line, self._unread = self._unread.split(b"\n", 1)
        return json.loads(line)
