"""The Python package: a warm exec, a session's first result, and the memory of many idle sessions."""
import contextlib
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from harness import SOURCE, Bench

sys.path.insert(0, str(SOURCE / "sdk/python"))
import stile  # noqa: E402

SESSIONS = 1000


def available_megabytes() -> float:
    return int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) * 1024 / 1e6


def time_calls(bench: Bench) -> None:
    with stile.Session(bench.ws, environ=bench.env) as session:
        actions: dict[str, Callable[[], object]] = {
            "bare": lambda: subprocess.run(["true"], capture_output=True, env=bench.env, check=True),
            "exec": lambda: session.exec(["true"])}
        for name, pause in ("after a pause", 0.02), ("back to back", 0):
            # Back to back they take no turns, which would lend time to prepare sandboxes.
            times = bench.race(actions, 200, pause) if pause else {
                kind: bench.race({kind: action}, 200)[kind] for kind, action in actions.items()}
            bench.report(f"subprocess.run, {name}", times["bare"], "ms")
            bench.report(f"exec / subprocess.run, {name}", times["exec"] / times["bare"], "x", at_most=1.5)


def time_first_result(bench: Bench) -> None:
    opened: list[stile.Session] = []

    def first() -> None:
        opened.append(stile.Session(bench.ws, environ=bench.env))
        opened[-1].exec(["true"])

    cold = bench.command(bench.stile, "run", "--auto", "--", "true")
    times = bench.race({"cold": cold, "first": first, "close": lambda: opened.pop().close()}, 100, 0.005)
    bench.report("a cold stile run", times["cold"], "ms")
    bench.report("from opening to the first result / a cold run", times["first"] / times["cold"], "x", at_most=2)


def weigh_sessions(bench: Bench) -> None:
    """By what the machine has left, so that the kernel's share counts. It stops while a quarter is still free."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    before, count = available_megabytes(), 0
    with contextlib.ExitStack() as sessions:
        while count < (5 if bench.quick else SESSIONS) and available_megabytes() > before / 4:
            session = sessions.enter_context(stile.Session(bench.folder(f"many/{count}"), environ=bench.env))
            session.exec(["touch", "file"])
            count += 1
        time.sleep(1)
        bench.report("idle sessions that have each written a file", count)
        bench.report("their memory, for 1,000", (before - available_megabytes()) * 1000 / count, "MB", at_most=2000)


def run(bench: Bench) -> None:
    os.environ["STILE_PROGRAM"] = bench.stile
    time_calls(bench)
    time_first_result(bench)
    weigh_sessions(bench)
