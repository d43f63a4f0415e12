"""A session for asyncio. Its methods are those of Session. Cancelling a task kills its call."""
import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any

from .errors import SandboxFailed, check
from .exchange import (Chunk, Data, Exchange, PathName, Request, answer_content, check_greeting, exec_request,
                       operation, read_question, start_keeper, tool_call, unpack_request)
from .keeper import Keeper, Message, greeting
from .results import Answer, Question, Result

Approver = Callable[[Question], Answer | bool | Awaitable[Answer | bool]]


class AsyncProcess:
    """As Process, with `async for` and `async with`."""

    def __init__(self, keeper: Keeper, approve: Approver | None, request: Request) -> None:
        self._exchange = Exchange(keeper)
        self._approve = approve
        self._inbox: asyncio.Queue[Message | None] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self._number = keeper.request(request.method, request.params, self._receive, request.data)

    def _receive(self, message: Message | None) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has been closed
            self._loop.call_soon_threadsafe(self._inbox.put_nowait, message)

    async def _answer(self, message: Message) -> None:
        content = None
        if self._approve:
            answer = self._approve(read_question(message))
            content = answer_content(await answer if inspect.isawaitable(answer) else answer)
        self._exchange.keeper.answer(message, content)

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        while not self._exchange.done:
            try:
                message = await self._inbox.get()
            except asyncio.CancelledError:
                self.kill()
                raise
            if message and message.get("method") == "stile/question":
                await self._answer(message)
            elif chunk := self._exchange.take(message):
                yield chunk
        self._inbox.put_nowait(None)  # for another task that waits

    def kill(self) -> None:
        self._exchange.keeper.cancel(self._number)

    async def wait(self) -> Result:
        return (await self._finish()).result()

    async def _finish(self) -> Exchange:
        async with self:
            async for chunk in self:
                self._exchange.keep(chunk)
        return self._exchange

    async def __aenter__(self) -> "AsyncProcess":
        return self

    async def __aexit__(self, *_: object) -> None:
        if not self._exchange.done:
            self._approve = None
            self.kill()
            async for chunk in self:
                self._exchange.keep(chunk)


class AsyncSession:
    """It opens at `async with`, or at `await session.open()`."""

    def __init__(self, workspace: PathName = ".", mode: str = "auto", *, approve: Approver | None = None,
                 flags: Sequence[str] = (), environ: Mapping[str, str] | None = None, **policy: Any) -> None:
        self._settings = workspace, mode, flags, environ, policy
        self._approve = approve
        self._keeper: Keeper | None = None

    async def open(self) -> "AsyncSession":
        if self._keeper:
            return self
        self._keeper = start_keeper(*self._settings)
        try:
            check_greeting((await self._begin(Request("initialize", greeting()))._finish()).fields())
        except BaseException:
            await self.close()
            raise
        return self

    async def __aenter__(self) -> "AsyncSession":
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._keeper:
            await asyncio.to_thread(self._keeper.close)

    def _begin(self, request: Request) -> AsyncProcess:
        if not self._keeper:
            raise SandboxFailed("the session is not open. Use `async with`")
        return AsyncProcess(self._keeper, self._approve, request)

    async def _do(self, request: Request) -> Result:
        return check(await self._begin(request).wait())

    async def exec(self, argv: Sequence[PathName], *, input: Data | None = None, cwd: PathName | None = None,
                   env: Mapping[str, str] | None = None, timeout: float | None = None, max_output: int | None = None,
                   capabilities: Sequence[str] = ()) -> Result:
        return await self._do(exec_request(argv, input, env, cwd=cwd, timeout=timeout, max_output=max_output,
                                           capabilities=capabilities))

    def start(self, argv: Sequence[PathName], *, input: Data | None = None, cwd: PathName | None = None,
              env: Mapping[str, str] | None = None, timeout: float | None = None, max_output: int | None = None,
              capabilities: Sequence[str] = ()) -> AsyncProcess:
        return self._begin(exec_request(argv, input, env, cwd=cwd, timeout=timeout, max_output=max_output,
                                        capabilities=capabilities, lasting=True))

    async def read(self, path: PathName, *, max_output: int | None = None) -> bytes:
        return (await self._do(operation("read", path=path, max_output=max_output))).stdout

    async def write(self, path: PathName, data: Data) -> Result:
        return await self._do(operation("write", data, path=path))

    async def pack(self, path: PathName = ".", *, exclude: Sequence[PathName] = (),
                   max_output: int | None = None) -> bytes:
        return (await self._do(operation("pack", path=path, exclude=exclude, max_output=max_output))).stdout

    async def unpack(self, archive: bytes, path: PathName = ".", *, capabilities: Sequence[str] = ()) -> Result:
        return await self._do(unpack_request(archive, path, capabilities))

    async def changes(self, *, limit: int | None = None, diff: bool = False) -> list[dict[str, Any]]:
        return list((await self._do(operation("changes", limit=limit, diff=diff))).fields["records"])

    async def undo(self, id: int | None = None, *, force: bool = False) -> Result:
        return await self._do(operation("undo", id=id, force=force))

    async def redo(self, id: int | None = None, *, force: bool = False) -> Result:
        return await self._do(operation("redo", id=id, force=force))

    async def tools(self) -> list[dict[str, Any]]:
        return list((await self._begin(Request("tools/list", {}))._finish()).fields()["tools"])

    async def call(self, tool: str, /, **arguments: Any) -> Result:
        return await self._begin(tool_call(tool, arguments)).wait()
