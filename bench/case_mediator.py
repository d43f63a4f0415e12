"""Unpacking and removing many small files, where the mediator costs the most."""
from harness import Bench

# Otherwise root's unconfined tar would set each file's owner, which the confined one is told not to do.
UNPACK = "mkdir out && tar --no-same-owner -xf ../files.tar -C out && rm -r out"


def run(bench: Bench) -> None:
    count = 500 if bench.quick else 5000
    bench.fill(bench.folder("files"), count)
    bench.command("tar", "-cf", bench.top / "files.tar", "-C", bench.top / "files", ".")()
    confined = (bench.stile, "run", "--auto", "--read", bench.top / "files.tar")
    times = bench.race({"unconfined": bench.command("sh", "-c", UNPACK),
                        "unmediated": bench.command(*confined, "-c", UNPACK),
                        "mediated": bench.command(*confined, "--mediate", "-c", UNPACK)}, 40)
    for name, value in times.items():
        bench.report(f"unpack and remove {count:,} files, {name}", value, "ms")
    bench.report("mediated / unconfined", times["mediated"] / times["unconfined"], "x",
                 at_most=None if bench.quick else 2)
    lookups(bench, count)


def lookups(bench: Bench, count: int) -> None:
    """What a held new file costs the calls that are to see it."""
    trees = {name: bench.folder(name) for name in ("plain", "held")}
    for tree in trees.values():
        bench.fill(tree, count)
        bench.command("sh", "-c", f"cd {tree} && find . -exec touch -d yesterday {{}} + && git init -q && git add -A")()
    bench.command(bench.stile, "run", "--auto", "-C", trees["held"], "-c", "echo x >.envrc")()
    for script in "git status -s", "grep -rc 1 p0":
        times = bench.race({name: bench.command(bench.stile, "run", "--auto", "-C", tree, "-c", script)
                            for name, tree in trees.items()}, 15)
        bench.report(f"{script} in {count:,} files", times["plain"], "ms")
        bench.report("the same with a held new file / without", times["held"] / times["plain"], "x")
