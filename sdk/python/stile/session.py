"""A session whose methods block."""
import queue
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from .errors import check
from .exchange import (Chunk, Data, Exchange, PathName, Request, answer_content, check_greeting, exec_request,
                       operation, read_question, start_keeper, tool_call, unpack_request)
from .keeper import Keeper, Message, greeting
from .results import Answer, Question, Result

Self = TypeVar("Self", bound="Session")
Approver = Callable[[Question], Answer | bool]


class Process:
    """A command that runs. Iterating gives ("stdout" or "stderr", bytes) as they come. Leaving `with` kills it."""

    def __init__(self, keeper: Keeper, approve: Approver | None, request: Request, waits: bool) -> None:
        self._inbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._number = keeper.request(request.method, request.params, self._inbox.put, request.data, waits)
        self._exchange = Exchange(keeper)
        self._approve = approve

    def __iter__(self) -> Iterator[Chunk]:
        while not self._exchange.done:
            try:
                if self._inbox.empty():
                    self._exchange.keeper.attend(self._number)
                message = self._inbox.get()
            except KeyboardInterrupt:
                self.kill()
                raise
            if message and message.get("method") == "stile/question":
                content = answer_content(self._approve(read_question(message))) if self._approve else None
                self._exchange.keeper.answer(message, content)
            elif chunk := self._exchange.take(message):
                yield chunk
        self._inbox.put(None)  # for another thread that waits

    def kill(self) -> None:
        """From any thread. `wait` returns once all its processes are dead."""
        self._exchange.keeper.cancel(self._number)

    def wait(self) -> Result:
        """The result, whatever its status, with the output that iterating has not given."""
        return self._finish().result()

    def _finish(self) -> Exchange:
        with self:
            for chunk in self:
                self._exchange.keep(chunk)
        return self._exchange

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._exchange.done:
            self._approve = None
            self.kill()
            for chunk in self:
                self._exchange.keep(chunk)


class Session:
    """`policy` has the keys of a policy file, and `flags` are those of `stile mcp`. `environ` is what stile itself
    starts with, by default this process's variables. Any thread may use the session."""

    def __init__(self, workspace: PathName = ".", mode: str = "auto", *, approve: Approver | None = None,
                 flags: Sequence[str] = (), environ: Mapping[str, str] | None = None, **policy: Any) -> None:
        self._approve = approve
        self._keeper = start_keeper(workspace, mode, flags, environ, policy)
        try:
            check_greeting(self._begin(Request("initialize", greeting()))._finish().fields())
        except BaseException:
            self.close()
            raise

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends every call and job, and waits for that."""
        self._keeper.close()

    def _begin(self, request: Request, waits: bool = True) -> Process:
        return Process(self._keeper, self._approve, request, waits)

    def _do(self, request: Request) -> Result:
        return check(self._begin(request).wait())

    def exec(self, argv: Sequence[PathName], *, input: Data | None = None, cwd: PathName | None = None,
             env: Mapping[str, str] | None = None, timeout: float | None = None, max_output: int | None = None,
             capabilities: Sequence[str] = ()) -> Result:
        """Runs a program, without a shell. It returns whatever the exit code, and raises if there is none to give."""
        return self._do(exec_request(argv, input, env, cwd=cwd, timeout=timeout, max_output=max_output,
                                     capabilities=capabilities))

    def start(self, argv: Sequence[PathName], *, input: Data | None = None, cwd: PathName | None = None,
              env: Mapping[str, str] | None = None, timeout: float | None = None, max_output: int | None = None,
              capabilities: Sequence[str] = ()) -> Process:
        """As `exec`, but does not wait. What others write meanwhile is kept apart from its changes."""
        return self._begin(exec_request(argv, input, env, cwd=cwd, timeout=timeout, max_output=max_output,
                                        capabilities=capabilities, lasting=True), waits=False)

    def read(self, path: PathName, *, max_output: int | None = None) -> bytes:
        return self._do(operation("read", path=path, max_output=max_output)).stdout

    def write(self, path: PathName, data: Data) -> Result:
        """Creates or replaces the file, with any missing folders. A note says if the change is held."""
        return self._do(operation("write", data, path=path))

    def pack(self, path: PathName = ".", *, exclude: Sequence[PathName] = (), max_output: int | None = None) -> bytes:
        """The folder as a tar archive."""
        return self._do(operation("pack", path=path, exclude=exclude, max_output=max_output)).stdout

    def unpack(self, archive: bytes, path: PathName = ".", *, capabilities: Sequence[str] = ()) -> Result:
        return self._do(unpack_request(archive, path, capabilities))

    def changes(self, *, limit: int | None = None, diff: bool = False) -> list[dict[str, Any]]:
        """The calls that changed files, newest first, as `stile changes --json` has them."""
        return list(self._do(operation("changes", limit=limit, diff=diff)).fields["records"])

    def undo(self, id: int | None = None, *, force: bool = False) -> Result:
        return self._do(operation("undo", id=id, force=force))

    def redo(self, id: int | None = None, *, force: bool = False) -> Result:
        return self._do(operation("redo", id=id, force=force))

    def tools(self) -> list[dict[str, Any]]:
        """To offer to a model: each has a name, a description and an inputSchema."""
        return list(self._begin(Request("tools/list", {}))._finish().fields()["tools"])

    def call(self, tool: str, /, **arguments: Any) -> Result:
        """A model's tool call. A refusal is a result too, and its `text` is what the model should read."""
        return self._begin(tool_call(tool, arguments)).wait()
