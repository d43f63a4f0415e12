"""What a worker may do next. Each call carries a token, so that an answer which went astray is noticed."""
import asyncio
import os
import random
import signal
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import census
from server import Json, Server, eventually, require


@dataclass
class Worker:
    name: str
    server: Server
    chance: random.Random
    ledger: list[str] = field(default_factory=list)  # what its ledger file must hold

    async def shell(self, command: str, **expected: object) -> Json:
        return await self.server.result(self.server.begin("terminal", command=command), **expected)

    async def tool(self, name: str, status: str = "ok", **arguments: object) -> Json:
        return await self.server.result(self.server.begin(name, **arguments), status=status)


def sleeper(token: str) -> str:
    """A command that census.find_command can find."""
    return f"exec -a {token} sleep 600"


async def running(server: Server, token: str) -> tuple[int, int]:
    return await eventually(lambda: census.find_command(server.process.pid, token), f"{token} to start")


async def echo(worker: Worker, token: str) -> None:
    await worker.shell(f"echo {token}; echo err-{token} >&2; exit 3", stdout=f"{token}\n", stderr=f"err-{token}\n",
                       exit_code=3)


async def long_output(worker: Worker, token: str) -> None:
    result = await worker.shell(f"seq 20000; echo {token}", exit_code=0)
    require(result["stdout"].endswith(f"20000\n{token}\n") and result["dropped_bytes"], f"{token} lost its end")


async def append(worker: Worker, token: str) -> None:
    await worker.shell(f"echo {token} >>{worker.name}.ledger", exit_code=0)
    worker.ledger.append(token)


async def edit(worker: Worker, token: str) -> None:
    path = f"{worker.name}/note"
    await worker.tool("write_file", path=path, content=f"old {token}\n")
    await worker.tool("patch", path=path, old_string="old", new_string="new")
    require(f"new {token}" in (await worker.tool("read_file", path=path))["text"], f"the edit {token} was lost")
    await worker.tool("delete_file", path=path)


async def read(worker: Worker, token: str) -> None:
    line = worker.chance.randrange(1, 1000)
    result = await worker.tool("read_file", path="lines", offset=line, limit=1)
    require(f"line-{line}." in result["text"], f"{token} read {result}")


async def search(worker: Worker, token: str) -> None:
    line = worker.chance.randrange(1, 1000)
    result = await worker.tool("search_files", path="lines", pattern=f"line-{line}\\.")
    require(result["results"] == 1 and f"line-{line}." in result["text"], f"{token} found {result}")


async def refusals(worker: Worker, token: str) -> None:
    await worker.tool("write_file", "denied", path=".git/config", content=token)
    await worker.tool("read_file", "not_found", path=token)
    await worker.tool("terminal", "invalid", comand=token)


async def questions(worker: Worker, token: str) -> None:
    await worker.shell(f"basename say-yes/{token}", stdout=f"{token}\n")
    await worker.shell(f"basename say-no/{token}", status="denied")


async def network(worker: Worker, token: str) -> None:
    """The gate answers a lookup by itself, so nothing leaves the sandbox."""
    await worker.shell(f"eval 'getent ahostsv4 soak.invalid >/dev/null' && ! getent ahostsv4 {token}.invalid",
                       exit_code=0)


async def job(worker: Worker, token: str) -> None:
    number = (await worker.tool("terminal", command="cat", background=True))["job_id"]
    await worker.tool("job", action="write", id=number, input=token)
    require(token in (await worker.tool("job", action="read", id=number, wait=60))["text"], f"job {token} is mute")
    require(not (await worker.tool("job", action="stop", id=number))["running"], f"job {token} did not stop")


async def stray(worker: Worker, token: str) -> None:
    result = await worker.shell(f"({sleeper(token)}) & echo {token}", stdout=f"{token}\n")
    require(any("stray" in note for note in result["notes"]), f"no word of the stray {token}")


async def timeout(worker: Worker, token: str) -> None:
    await worker.tool("terminal", "timeout", command=sleeper(token), timeout=0.05)


async def cancel_anywhere(worker: Worker, token: str) -> None:
    """Before it starts, while it is built or asked about, while it runs, or just as it ends."""
    command = worker.chance.choice([sleeper(token), f"echo {token}", f"basename {token}", f"date >{worker.name}.date"])
    number = worker.server.begin("terminal", command=command)
    await asyncio.sleep(worker.chance.choice([0, 0.002, 0.02, 0.2]) * worker.chance.random())
    worker.server.cancel(number)


async def cancel_running(worker: Worker, token: str) -> None:
    number = worker.server.begin("terminal", command=sleeper(token))
    _, command = await running(worker.server, token)
    worker.server.cancel(number)
    await eventually(lambda: token not in census.read(command, "cmdline"), f"the cancelled {token} to die")


async def kill(worker: Worker, token: str, victim: int, **expected: object) -> None:
    number = worker.server.begin("terminal", command=sleeper(token))
    found = await running(worker.server, token)
    pidfd = os.pidfd_open(found[victim])
    try:
        require(census.find_command(worker.server.process.pid, token) == found, f"{token} ended by itself")
        signal.pidfd_send_signal(pidfd, signal.SIGKILL)
    finally:
        os.close(pidfd)
    await worker.server.result(number, **expected)


async def kill_init(worker: Worker, token: str) -> None:
    await kill(worker, token, 0, status="failed")


async def kill_command(worker: Worker, token: str) -> None:
    await kill(worker, token, 1, signal=signal.SIGKILL)


# How often each is chosen.
MIX: dict[Callable[[Worker, str], Awaitable[None]], int] = {
    echo: 24, long_output: 2, append: 10, edit: 4, read: 12, search: 4, refusals: 2, questions: 2, network: 2, job: 1,
    stray: 2, timeout: 2, cancel_anywhere: 8, cancel_running: 2, kill_init: 1, kill_command: 2,
}
