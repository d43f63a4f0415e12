"""One-shot start-up beside bubblewrap, and the supervisor's memory."""
import subprocess

from harness import Bench, peak_memory

# What must hold, and what is aimed for.
TARGET, AIM = 1.0, 0.75


def run(bench: Bench) -> None:
    large = bench.folder("large")
    bench.fill(large, 2000 if bench.quick else 200_000)
    # The classifier knows /bin/true as read-only. A copy is unknown to it, and gets the writable sandbox.
    for workspace in (bench.ws, large):
        subprocess.run(["git", "init", "-q", workspace], env=bench.env, check=True)
        subprocess.run(["cp", "/bin/true", workspace / "unknown"], check=True)
    subprocess.run(["sync"], check=True)
    auto = [bench.stile, "run", "--auto"]
    times = bench.race({
        "bare": bench.command("/bin/true"),
        "bubblewrap": bench.command(*bench.bubblewrap(bench.ws), "/bin/true"),
        "stile": bench.command(*auto, "--", "/bin/true"),
        "stile, writable": bench.command(*auto, "--", "./unknown"),
        "stile, writable, 200,000 files": bench.command(*auto, "-C", large, "--", "./unknown"),
    }, pause=0.002)
    for name, value in times.items():
        bench.report(name, value, "ms")
    for name in list(times)[2:]:
        bench.report(f"{name} / bubblewrap", times[name] / times["bubblewrap"], "x", at_most=TARGET)
    slowest = max(list(times.values())[2:])
    bench.report("the slowest of them / bubblewrap", slowest / times["bubblewrap"], "x", at_most=AIM)

    flood = ["-c", f"head -c {'20M' if bench.quick else '1G'} /dev/zero"]
    # /dev/zero stands for a file: stile relays to it, where a pipe would be handed to the command.
    with open("/dev/zero", "wb") as sink:
        for name, words in (("relayed", flood), ("captured", ["--json", *flood])):
            peak = peak_memory([*auto, *words], bench.env, sink.fileno())
            bench.report(f"supervisor's peak memory, 1 GB of output {name}", peak, "MB", at_most=8)
