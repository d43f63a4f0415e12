"""Warm calls over MCP, beside an unconfined bash."""
import itertools
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping

from harness import Bench

PAUSED_TARGET, BACK_TO_BACK_TARGET = 1.4, 2.0
READ_TARGET = 0.2
# Time for the next sandbox to be prepared. A model takes far longer between its calls.
PAUSE = 0.02
TRUE = {"command": "true"}
# `true` is known to be read-only. This cannot be judged, so it gets the writable view, the guard and a checkpoint.
WRITABLE_TRUE = {"command": "${UNSET:-true}"}


class Client:
    """Does as little as posix_spawn and waitpid do for the bash: one write and one read a call, and no parsing."""

    def __init__(self, server: "subprocess.Popen[bytes]") -> None:
        assert server.stdin and server.stdout
        self.input, self.output = server.stdin.fileno(), server.stdout
        self.ids = itertools.count(1)
        os.write(self.input, self.encode("initialize", {"protocolVersion": "2025-11-25"}) % 0)
        self.output.readline()

    @staticmethod
    def encode(method: str, params: object) -> bytes:
        return b'{"jsonrpc":"2.0","id":%d,' + json.dumps({"method": method, "params": params})[1:].encode() + b"\n"

    def is_read_only(self, arguments: Mapping[str, object]) -> bool:
        os.write(self.input, self.encode("tools/call", {"name": "terminal", "arguments": arguments}) % next(self.ids))
        return b'"read-only-workspace"' in self.output.readline()

    def calls(self, tool: str, arguments: Mapping[str, object], count: int = 1, at_once: int = 1) -> Callable[[], None]:
        """An action that makes `count` calls, with `at_once` of them open at a time."""
        request = self.encode("tools/call", {"name": tool, "arguments": arguments})
        expected = b'"exit_code":0,' if tool == "terminal" else b'"status":"ok"'

        def run() -> None:
            for step in range(count + at_once - 1):
                if step < count:
                    os.write(self.input, request % next(self.ids))
                if step >= at_once - 1 and expected not in (response := self.output.readline()):
                    raise RuntimeError(f"{tool} failed: {response!r}")

        return run


def repeated(action: Callable[[], None], count: int) -> Callable[[], None]:
    def run() -> None:
        for _ in range(count):
            action()

    return run


def report(bench: Bench, how: str, times: Mapping[str, float], terminal_target: float) -> None:
    for name, value in times.items():
        bench.report(f"{name}, {how}", value, "ms")
    for name in list(times)[1:]:
        target = READ_TARGET if name == "read_file" else terminal_target
        bench.report(f"{name} / bash, {how}", times[name] / times["bash -c true"], "x", at_most=target)


def measure(bench: Bench, client: Client) -> None:
    if not client.is_read_only(TRUE) or client.is_read_only(WRITABLE_TRUE):
        raise RuntimeError("the two commands do not get the views that their rows name")
    bash = bench.command("bash", "-c", "true")
    calls: dict[str, tuple[str, Mapping[str, object]]] = {
        "terminal true": ("terminal", TRUE),
        "terminal true, writable": ("terminal", WRITABLE_TRUE),
        "read_file": ("read_file", {"path": "small.c"}),
    }
    singles = {"bash -c true": bash, **{name: client.calls(*call) for name, call in calls.items()}}
    report(bench, "after a pause", bench.race(singles, pause=PAUSE), PAUSED_TARGET)

    # In runs, so that no other action's turn lends time to prepare sandboxes.
    length = 20 if bench.quick else 100
    runs = {"bash -c true": repeated(bash, length),
            **{name: client.calls(*call, length) for name, call in calls.items()}}
    each = {name: value / length for name, value in bench.race(runs, 15, PAUSE).items()}
    report(bench, "back to back", each, BACK_TO_BACK_TARGET)

    count = 3 * length
    for name in "terminal true", "read_file":
        widths = {f"{name}, {width} at a time": client.calls(*calls[name], count, width) for width in (1, 2, 16)}
        for label, value in bench.race(widths, 1 if bench.quick else 5, PAUSE).items():
            bench.report(label, count / value * 1000, "calls/s")


def start(bench: Bench, *wrapper: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen([*wrapper, bench.stile, "mcp", "--auto"], cwd=bench.ws, env=bench.env,
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def compare_cores(bench: Bench) -> None:
    """One call at a time. The server and its sandboxes are held to the cores; the client is not."""
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))[:2]]
    if len(cores) < 2:
        bench.skip("a second core is needed to compare it with one")
        return
    count = 20 if bench.quick else 100
    with start(bench, "taskset", "-c", cores[0]) as one, start(bench, "taskset", "-c", ",".join(cores)) as two:
        times = bench.race({"one core": Client(one).calls("terminal", TRUE, count),
                            "two cores": Client(two).calls("terminal", TRUE, count)}, 7, PAUSE)
    for name, value in times.items():
        bench.report(f"terminal true, back to back, {name}", count / value * 1000, "calls/s")
    bench.report("calls a second, two cores / one", times["one core"] / times["two cores"], "x", at_least=1)


def run(bench: Bench) -> None:
    subprocess.run(["git", "init", "-q", bench.ws], env=bench.env, check=True)
    (bench.ws / "small.c").write_text("".join(f"int value{line} = {line};\n" for line in range(40)))
    greeted, answered = [], []
    for _ in range(3 if bench.quick else 30):
        begun = time.perf_counter()
        with start(bench) as server:
            client = Client(server)
            greeted.append(time.perf_counter() - begun)
            client.calls("terminal", TRUE)()
            answered.append(time.perf_counter() - begun)
    bench.report("from start to the answer to initialize", statistics.median(greeted) * 1000, "ms")
    bench.report("from start to the first command's result", statistics.median(answered) * 1000, "ms")
    with start(bench) as server:
        measure(bench, Client(server))
    compare_cores(bench)
