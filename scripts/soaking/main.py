"""The soak: one long session, beside which other servers in the same workspace are killed in mid-call."""
import argparse
import asyncio
import collections
import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import census
from mix import MIX, Worker, job, running, sleeper
from server import Fault, Place, Server, eventually, require

WIDTH = 16
STAGES = 10
CALLS_BETWEEN_KILLS = 500
# What an idle server may hold beyond what it did after the first stage: spare sandboxes and threads come and go.
# It does not grow with the count, so a longer soak finds a smaller leak.
SLACK = {"descriptors": 24, "threads": 16, "processes": 8, "cgroups": 12, "mappings": 64, "KiB": 2048}


def prepare(top: Path, cpu: str | None) -> Place:
    (top / "home").mkdir()
    (top / "workspace").mkdir()
    (top / "workspace/lines").write_text("".join(f"line-{number}.\n" for number in range(1, 1000)))
    (top / "policy.json").write_text(json.dumps({
        "version": 1, "mode": "auto", "audit_budget": "4G", "allow_host": ["soak.invalid"],
        "rules": [{"prefix": "basename", "decision": "ask"}], **({"cpu": cpu} if cpu else {})}))
    # With one arena and no cache for each thread, memory does not depend on which thread ran which call. Chunks in
    # those caches pin the heap, which then creeps up by a few MiB while the bytes in use stay level.
    environment = {"HOME": str(top / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin",
                   "GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"}
    for name in ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "ASAN_OPTIONS", "UBSAN_OPTIONS"):
        if name in os.environ:
            environment[name] = os.environ[name]
    stile = Path(os.environ["STILE_BUILD"]).resolve() / "stile"
    return Place(str(stile), top / "workspace", top / "policy.json", environment)


async def find_cgroups(server: Server) -> set[Path]:
    number = server.begin("terminal", command=sleeper("scout"))
    cgroups = census.session_cgroups((await running(server, "scout"))[1])
    require(cgroups, "a command runs in no cgroup of stile's")
    server.cancel(number)
    return cgroups


class Soak:
    def __init__(self, place: Place, server: Server, seed: int) -> None:
        self.place = place
        self.server = server
        self.chance = random.Random(seed)
        self.workers = [Worker(f"w{number}", server, random.Random(f"{seed} {number}")) for number in range(WIDTH)]
        self.done: collections.Counter[str] = collections.Counter()
        self.cgroups: set[Path] = set()
        self.cgroups_of_killed: set[Path] = set()
        self.slack = dict(SLACK)
        # Sanitizers hold on to freed memory. AddressSanitizer itself reports a leak when the server ends.
        program = Path(place.stile).read_bytes()
        if b"__asan_init" in program or b"__tsan_init" in program:
            del self.slack["KiB"], self.slack["mappings"]

    async def work(self, worker: Worker, until: int) -> None:
        while self.server.sent < until:
            scenario = worker.chance.choices(list(MIX), list(MIX.values()))[0]
            self.done[scenario.__name__] += 1
            await scenario(worker, f"{worker.name}-{self.done.total()}")

    async def warm_up(self, worker: Worker) -> None:
        """A session remembers its last 64 jobs, so its memory is level only once it has had as many."""
        for number in range(5):
            await job(worker, f"{worker.name}-first-{number}")

    async def kill_a_server(self) -> None:
        victim = await Server.start(self.place)
        try:
            self.cgroups_of_killed |= await find_cgroups(victim)
            for number in range(4):
                victim.begin("terminal", command=sleeper(f"victim-{number}"))
                victim.begin("terminal", command=f"date >victim-{number}")
            await asyncio.sleep(self.chance.random() * 0.2)
        finally:
            await victim.kill()
        self.done["kill_server"] += 1
        await self.await_orphans()

    async def await_orphans(self) -> None:
        def gone() -> bool:
            census.reap_orphans(self.server.process.pid)
            return set(census.children(os.getpid())) <= {self.server.process.pid}
        await eventually(gone, "the processes of a server that is gone to end")

    async def kill_servers(self, until: int) -> None:
        while self.done["kill_server"] * CALLS_BETWEEN_KILLS < until:
            if self.server.sent >= self.done["kill_server"] * CALLS_BETWEEN_KILLS:
                await self.kill_a_server()
            await asyncio.sleep(0.05)

    async def stage(self, until: int) -> None:
        work = asyncio.gather(self.kill_servers(until), *(self.work(worker, until) for worker in self.workers))
        either: list[asyncio.Future[Any]] = [work, self.server.reader]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not work.done():
            await self.server.reader
            raise Fault(f"the server ended, with status {await self.server.process.wait()}")
        await work

    async def settle(self, first: dict[str, int] | None) -> dict[str, int]:
        """What the server holds once that has stopped changing and, after the first stage, is within bounds."""
        seen: collections.deque[dict[str, int]] = collections.deque(maxlen=10)

        def settled() -> bool:
            seen.append(now := census.holdings(self.server.process.pid, self.cgroups))
            return seen.count(now) == seen.maxlen and (
                not first or all(now[name] <= first[name] + slack for name, slack in self.slack.items()))
        try:
            await eventually(settled, "the server to rest")
        except Fault:
            raise Fault(f"a leak: the server held {first}, and now holds {seen[-1]}") from None
        return seen[-1]

    def stile(self, *words: str) -> str:
        done = subprocess.run([self.place.stile, *words], cwd=self.place.workspace, env=self.place.environment,
                              stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        require(done.returncode == 0, f"stile {words[0]} gave {done.returncode}: {done.stderr}{done.stdout[:999]}")
        return done.stdout

    def check_ledgers(self) -> None:
        for worker in self.workers:
            path = self.place.workspace / f"{worker.name}.ledger"
            require((path.read_text().split() if path.exists() else []) == worker.ledger,
                    f"{path.name} does not hold each write exactly once")

    def check_audit(self) -> None:
        print(f"audit trail {self.stile('log', 'verify').strip()}")
        calls: dict[str, list[int]] = {"intent": [], "outcome": []}
        session = None
        for line in self.stile("log", "--json").splitlines():
            record = json.loads(line)
            session = session or record["session"]
            if record["session"] == session and record["event"] in calls:
                calls[record["event"]].append(record["call"])
        numbers = list(range(1, len(calls["intent"]) + 1))
        require(sorted(calls["intent"]) == numbers == sorted(calls["outcome"]),
                "not every call has exactly one intent and one outcome")
        # A call that is cancelled while it waits for a thread never reaches the session.
        require(self.server.answered <= len(numbers) <= self.server.sent,
                f"{len(numbers)} calls are recorded, of {self.server.answered} that were answered")

    async def run(self, count: int) -> None:
        self.cgroups = await find_cgroups(self.server)
        await asyncio.gather(*map(self.warm_up, self.workers))
        first, start = None, self.server.sent
        print(f"{'calls':>7}", *(f"{name:>11}" for name in SLACK))
        for stage in range(1, STAGES + 1):
            await self.stage(start + (count - start) * stage // STAGES)
            held = await self.settle(first)
            first = first or held
            print(f"{self.server.sent:>7}", *(f"{held[name]:>11}" for name in SLACK), flush=True)
        await self.server.close()
        await self.await_orphans()
        await eventually(lambda: not any(path.exists() for path in self.cgroups), f"{self.cgroups} to go")
        # The next run clears up after one that was killed.
        self.stile("run", "true")
        await eventually(lambda: not any(path.exists() for path in self.cgroups_of_killed), "killed servers' cgroups")
        self.check_ledgers()
        self.check_audit()
        print(", ".join(f"{name} {times}" for name, times in sorted(self.done.items())))


async def soak(place: Place, count: int, seed: int) -> None:
    started = time.monotonic()
    server = await Server.start(place)
    try:
        await Soak(place, server, seed).run(count)
    finally:
        with contextlib.suppress(ProcessLookupError):
            await server.kill()
    print(f"passed: {server.sent} calls, {server.sent - server.answered} of them cancelled, "
          f"in {time.monotonic() - started:.0f} s")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("calls", nargs="?", type=int, default=50000)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="chooses each worker's calls")
    parser.add_argument("--cpu", choices=["none"], help="no CPU limit, under which `nice` starves the session as one")
    options = parser.parse_args()
    if options.calls < 1000:
        parser.error("with fewer than 1000 calls, the first stage does not warm the server up")
    print(f"seed {options.seed}")
    census.adopt_orphans()
    top = Path(tempfile.mkdtemp(prefix="stile-soak.", dir="/var/tmp")).resolve()
    try:
        asyncio.run(soak(prepare(top, options.cpu), options.calls, options.seed))
    except Fault as fault:
        print(f"soak: {fault}\nThe workspace and the audit trail are kept in {top}", file=sys.stderr)
        return 1
    shutil.rmtree(top)
    return 0


if __name__ == "__main__":
    sys.exit(main())
