"""Unpacking and removing many small files, where the mediator costs the most."""
from harness import Bench

UNPACK = "mkdir out && tar -xf ../files.tar -C out && rm -r out"


def run(bench: Bench) -> None:
    count = 500 if bench.quick else 5000
    bench.fill(bench.folder("files"), count)
    bench.command("tar", "-cf", bench.top / "files.tar", "-C", bench.top / "files", ".")()
    confined = (bench.stile, "run", "--auto", "--read", bench.top / "files.tar")
    times = bench.race({"unconfined": bench.command("sh", "-c", UNPACK),
                        "unmediated": bench.command(*confined, "-c", UNPACK),
                        "mediated": bench.command(*confined, "--mediate", "-c", UNPACK)}, 15)
    for name, value in times.items():
        bench.report(f"unpack and remove {count:,} files, {name}", value, "ms")
    bench.report("mediated / unconfined", times["mediated"] / times["unconfined"], "x",
                 at_most=None if bench.quick else 2)
