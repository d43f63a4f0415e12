"""One `stile mcp` process, and a client that accounts for every message."""
import asyncio
import itertools
import json
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

# Only ends a hang: an answer that takes longer counts as lost.
PATIENCE = float(os.environ.get("STILE_PATIENCE", "120"))
Json = dict[str, Any]
T = TypeVar("T")


class Fault(Exception):
    """Something was leaked, lost or wrong."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise Fault(what)


async def in_time(awaitable: Awaitable[T], what: str) -> T:
    try:
        return await asyncio.wait_for(awaitable, PATIENCE)
    except asyncio.TimeoutError:
        raise Fault(f"gave up waiting for {what}") from None


async def eventually(check: Callable[[], T | None], what: str) -> T:
    async def poll() -> T:
        while not (value := check()):
            await asyncio.sleep(0.02)
        return value
    return await in_time(poll(), what)


@dataclass
class Place:
    stile: str
    workspace: Path
    policy: Path
    environment: dict[str, str]


class Server:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process
        self.sent = 0
        self.answered = 0
        self.cancelled: set[int] = set()  # which may still be answered, once
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self._numbers = itertools.count(1)
        self.reader = asyncio.create_task(self._read())

    @classmethod
    async def start(cls, place: Place) -> "Server":
        server = cls(await asyncio.create_subprocess_exec(
            place.stile, "mcp", "--policy", place.policy, cwd=place.workspace, env=place.environment,
            stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE, start_new_session=True, limit=1 << 24))
        greeting = server._post("initialize", {
            "protocolVersion": "2025-11-25", "capabilities": {"elicitation": {"form": {}}},
            "clientInfo": {"name": "soak", "version": "1"}})
        await server._response(greeting)
        server._send({"method": "notifications/initialized"})
        return server

    def _send(self, message: Json) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def _post(self, method: str, params: Json) -> int:
        number = next(self._numbers)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self._send({"id": number, "method": method, "params": params})
        return number

    async def _response(self, number: int) -> Json:
        response = await in_time(self._waiting[number], f"the answer to request {number}")
        del self._waiting[number]
        require("result" in response, f"request {number} got {response}")
        return response

    def _answer_question(self, question: Json) -> None:
        """The command says what to answer. One with neither word is left open."""
        text = question["params"]["message"]
        if "say-yes" in text:
            self._send({"id": question["id"], "result": {"action": "accept", "content": {"ok": True}}})
        elif "say-no" in text:
            self._send({"id": question["id"], "result": {"action": "decline"}})

    async def _read(self) -> None:
        assert self.process.stdout
        while (line := await self.process.stdout.readline()).endswith(b"\n"):
            message = json.loads(line)
            number = message.get("id")
            if message.get("method") == "elicitation/create":
                self._answer_question(message)
            elif number in self.cancelled and "method" not in message:
                self.cancelled.remove(number)
            elif "method" not in message:
                require(number in self._waiting and not self._waiting[number].done(),
                        f"an answer that nobody waits for: {message}")
                self._waiting[number].set_result(message)

    def begin(self, tool: str, **arguments: object) -> int:
        self.sent += 1
        return self._post("tools/call", {"name": tool, "arguments": arguments})

    async def result(self, number: int, **expected: object) -> Json:
        """The result object, which must have these fields. The status is `ok` unless they say otherwise."""
        result: Json = (await self._response(number))["result"]["structuredContent"]
        self.answered += 1
        wanted: Json = {"status": "ok", **expected}
        require(all(result.get(key) == value for key, value in wanted.items()), f"wanted {wanted}, got {result}")
        return result

    def cancel(self, number: int) -> None:
        if not self._waiting.pop(number).done():
            self.cancelled.add(number)
        self._send({"method": "notifications/cancelled", "params": {"requestId": number}})

    async def close(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        status = await in_time(self.process.wait(), "the server to end")
        await self.reader
        require(status == 0, f"the server ended with status {status}")

    async def kill(self) -> None:
        if self.process.returncode is None:
            self.process.kill()
        await in_time(self.process.wait(), "the server to die")
