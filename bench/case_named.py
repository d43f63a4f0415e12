"""`stile run --session` beside bubblewrap."""
import subprocess

from harness import Bench

TARGET = 0.5


def run(bench: Bench) -> None:
    subprocess.run(["git", "init", "-q", bench.ws], env=bench.env, check=True)
    # The classifier knows /bin/true as read-only. A copy is unknown to it, and gets the writable sandbox.
    subprocess.run(["cp", "/bin/true", bench.ws / "unknown"], check=True)
    subprocess.run([bench.stile, "session", "start", "bench", "--auto", "--idle", "60"], env=bench.env, check=True)
    client = [bench.stile, "run", "--session", "bench", "--"]
    try:
        # The pause lets the session build its next sandbox, which would otherwise slow the next contestant.
        for title, pause, target in ("", 0.005, TARGET), (", back to back", 0.0, None):
            contestants = {
                "bare": bench.command("/bin/true"),
                "bubblewrap": bench.command(*bench.bubblewrap(bench.ws), "/bin/true"),
                "stile --session": bench.command(*client, "/bin/true"),
                "stile --session, writable": bench.command(*client, "./unknown"),
            }
            times = bench.race(contestants, pause=pause) if pause else {
                name: bench.race({name: action})[name] for name, action in contestants.items()}
            for name, value in times.items():
                bench.report(name + title, value, "ms")
            for name in list(times)[2:]:
                bench.report(f"{name}{title} / bubblewrap", times[name] / times["bubblewrap"], "x", at_most=target)
    finally:
        subprocess.run([bench.stile, "session", "stop", "bench"], env=bench.env, check=True)
