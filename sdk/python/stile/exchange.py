"""What the blocking and the asyncio session share: the requests, and what a request's messages add up to."""
import base64
import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import Invalid, SandboxFailed
from .keeper import CAPABILITY, Keeper, Message
from .results import Answer, Question, Result

PathName = str | os.PathLike[str]
Data = bytes | bytearray | memoryview | str
Chunk = tuple[str, bytes]
RPC_INTERNAL = -32603


@dataclass
class Request:
    method: str
    params: Message
    data: bytes = b""


def start_keeper(workspace: PathName, mode: str, flags: Sequence[str], environ: Mapping[str, str] | None,
                 policy: Mapping[str, Any]) -> Keeper:
    if isinstance(flags, str):
        raise TypeError("flags must be a list of words")
    return Keeper(Path(workspace).resolve(), {"mode": mode, **policy}, flags, environ)


def check_greeting(greeting: Message) -> None:
    if CAPABILITY not in greeting["capabilities"].get("experimental", {}):
        raise SandboxFailed("the stile program does not match this package. Install them together")


def tool_call(tool: str, arguments: Mapping[str, Any]) -> Request:
    return Request("tools/call", {"name": tool, "arguments": dict(arguments)})


def operation(name: str, data: Data = b"", /, **arguments: object) -> Request:
    if not isinstance(data, (bytes, bytearray, memoryview, str)):
        raise TypeError(f"the data for {name} must be bytes or text, not {type(data).__name__}")
    try:
        exact = data.encode() if isinstance(data, str) else bytes(data)
    except UnicodeEncodeError as error:
        raise Invalid(f"the text for {name} is not valid Unicode, so pass bytes: {error}") from None
    return Request("stile/operate", {"name": name, "arguments": arguments}, exact)


def list_variables(env: Mapping[str, str]) -> list[str]:
    if not isinstance(env, Mapping):
        raise TypeError("env must map names to values")
    if any("=" in name for name in env):
        raise Invalid("a variable's name cannot hold =")
    if not all(isinstance(value, (str, os.PathLike)) for value in env.values()):
        raise TypeError("each value in env must be text")
    return [f"{name}={os.fspath(value)}" for name, value in env.items()]


def exec_request(argv: Sequence[PathName], data: Data | None, env: Mapping[str, str] | None, **rest: object) -> Request:
    if isinstance(argv, (str, bytes)):
        raise Invalid('argv must be a list of words. For a script, pass ["bash", "-c", script]')
    variables = list_variables(env) if env else None
    return operation("exec", b"" if data is None else data, argv=list(argv), env=variables, **rest)


def unpack_request(archive: bytes, path: PathName, capabilities: Sequence[str]) -> Request:
    if isinstance(archive, (str, os.PathLike)):
        raise TypeError("the archive must be its bytes, not a file's name")
    return operation("unpack", archive, path=path, capabilities=capabilities)


def read_question(message: Message) -> Question:
    fields = message["params"]
    return Question(fields["subject"], fields["access"], fields["detail"] or "", fields["session_choice"])


def answer_content(answer: object) -> Message:
    """Only a plain yes allows: a text would also be true."""
    if inspect.iscoroutine(answer):
        answer.close()
        raise TypeError("an async approver needs an AsyncSession")
    return {"ok": answer is True or answer is Answer.ONCE or answer is Answer.SESSION,
            "remember": answer is Answer.SESSION}


class Exchange:
    """One request on its way."""

    def __init__(self, keeper: Keeper) -> None:
        self.keeper = keeper
        self.done = False
        self._response: Message | None = None
        self._output = {"stdout": bytearray(), "stderr": bytearray()}

    def take(self, message: Message | None) -> Chunk | None:
        """For any message but a question."""
        if message and "method" in message:
            fields = message["params"]
            return ("stdout" if fields["stream"] == 1 else "stderr"), base64.b64decode(fields["data"])
        self._response, self.done = self._response or message, True
        return None

    def keep(self, chunk: Chunk) -> None:
        self._output[chunk[0]] += chunk[1]

    def fields(self) -> Message:
        if not self._response:
            raise self.keeper.failure()
        if error := self._response.get("error"):
            raise (SandboxFailed if error["code"] == RPC_INTERNAL else Invalid)(error["message"])
        fields: Message = self._response["result"]
        return fields

    def result(self) -> Result:
        stdout, stderr = bytes(self._output["stdout"]), bytes(self._output["stderr"])
        if not self._response:
            error = self.keeper.failure()
            error.result = Result("failed", None, None, stdout, stderr, [], [], str(error), {})
            raise error
        return Result.of(self.fields(), stdout, stderr)
