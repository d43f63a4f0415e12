"""What the gate adds to start-up, and its throughput beside slirp4netns at several MTUs."""
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import Bench

SERVER = "10.77.0.1"
LOW_PORT, HIGH_PORT = "873", "8873"
MTUS = (1500, 9000, 32768, 65520)


def run(bench: Bench) -> None:
    # The classifier does not know this program, so it is given the network.
    shutil.copy("/bin/true", bench.ws / "unknown")
    variants: dict[str, list[str]] = {
        "no network": [], "gate": ["--allow-host", "a.test"],
        "gate, port above 1023": ["--allow-host", f"a.test:{HIGH_PORT}"]}
    has_slirp = bool(shutil.which("slirp4netns")) and os.access("/dev/net/tun", os.R_OK | os.W_OK)
    start = [bench.stile, "run", "--auto", "-C", str(bench.ws)]
    times = bench.race({name: bench.command(*start, *flags, "--", "./unknown") for name, flags in variants.items()},
                       pause=0.002)
    for name, value in times.items():
        bench.report(f"start-up, {name}", value, "ms")
    bench.report("start-up, gate / no network", times["gate"] / times["no network"], "x", at_most=1.25)
    bench.report("start-up, gate with a port above 1023 / no network",
                 times["gate, port above 1023"] / times["no network"], "x")
    if not has_slirp:
        bench.skip("the open network and the throughput need slirp4netns and /dev/net/tun")
        return
    opened = bench.race({"open": bench.command(*start, "--open-network", "--", "./unknown")}, rounds=40)
    bench.report("start-up, open network", opened["open"], "ms")
    report_throughput(bench)


def report_throughput(bench: Bench) -> None:
    shutil.copy(bench.build / "tests/stream", bench.ws)
    (bench.top / "hosts").write_text(f"{SERVER} a.test\n")
    user = ["--user", "--map-current-user", "--keep-caps"] if os.geteuid() else []
    sealed = f'ip link set lo up; ip address add {SERVER} dev lo; mount --bind "$0" /etc/hosts; exec "$@"'
    size = ["16", "1"] if bench.quick else ["512", "5"]
    rates = json.loads(subprocess.check_output(
        ["unshare", *user, "--net", "--mount", "sh", "-ec", sealed, str(bench.top / "hosts"),
         sys.executable, "-B", __file__, bench.stile, *size], cwd=bench.ws, env=bench.env))
    for direction, by_path in rates.items():
        for name, rate in by_path.items():
            bench.report(f"{direction}load, {name}", rate, "Gbit/s")
        best = max(rate for name, rate in by_path.items() if name.startswith("slirp4netns"))
        for name in ("gate", "gate, port above 1023"):
            bench.report(f"{direction}load, {name} / slirp4netns at its best MTU", by_path[name] / best, "x",
                         at_least=2)


@contextmanager
def background(command: list[str], stdin: int | None = None) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def behind_slirp(stack: ExitStack, mtu: int) -> list[str]:
    """The words that run a command behind a plain slirp4netns."""
    holder = stack.enter_context(background(["unshare", "--net", "sh", "-c", "echo; exec sleep 600"]))
    assert holder.stdout and holder.stdout.read(1)
    namespace = f"/proc/{holder.pid}/ns/net"
    helper = stack.enter_context(background(
        ["sh", "-c", 'exec "$@" 3>&1 >/dev/null', "sh", "slirp4netns", "--configure", f"--mtu={mtu}", "--ready-fd=3",
         "--netns-type=path", namespace, "tap0"]))
    assert helper.stdout and helper.stdout.read(1)
    return ["nsenter", f"--net={namespace}"]


def measure_throughput(stile: str, mebibytes: str, rounds: int) -> dict[str, dict[str, float]]:
    """Runs in a network namespace with no route out. The paths take turns, and the client does the timing."""
    stream = str(Path("stream").resolve())
    with ExitStack() as stack:
        for port in (LOW_PORT, HIGH_PORT):
            listener = stack.enter_context(socket.create_server((SERVER, int(port))))
            stack.enter_context(background([stream, "serve"], listener.fileno()))
        gate = [stile, "run", "--auto", "--allow-address", SERVER, "--allow-host"]
        paths: dict[str, tuple[list[str], str, str]] = {
            "direct": ([], SERVER, LOW_PORT),
            "gate": ([*gate, f"a.test:{LOW_PORT}", "--"], "a.test", LOW_PORT),
            "gate, port above 1023": ([*gate, f"a.test:{HIGH_PORT}", "--"], "a.test", HIGH_PORT),
            **{f"slirp4netns, MTU {mtu}": (behind_slirp(stack, mtu), SERVER, LOW_PORT) for mtu in MTUS}}
        rates: dict[str, dict[str, list[float]]] = {"down": {}, "up": {}}
        for _ in range(rounds):
            for direction, by_path in rates.items():
                for name, (wrapper, host, port) in paths.items():
                    output = subprocess.check_output([*wrapper, stream, direction, mebibytes, host, port])
                    moved, microseconds = map(int, output.split())
                    by_path.setdefault(name, []).append(moved * 8 / microseconds / 1000)
    return {direction: {name: statistics.median(values) for name, values in by_path.items()}
            for direction, by_path in rates.items()}


if __name__ == "__main__":
    print(json.dumps(measure_throughput(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
