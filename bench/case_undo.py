"""Checkpoints in a small and a large tree, beside `git add -A`."""
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from case_session import PAUSE, Client
from harness import Bench

SMALL = 100
EDIT = {"command": "echo line >> p0/d0/f0.txt"}
OTHER = "p0/d0/f1.txt"


def start(bench: Bench, tree: Path) -> "subprocess.Popen[bytes]":
    return subprocess.Popen([bench.stile, "mcp", "--auto"], cwd=tree, env=bench.env,
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def seconds(action: Callable[[], object]) -> float:
    begun = time.perf_counter()
    action()
    return time.perf_counter() - begun


def megabytes(folder: Path) -> float:
    return int(subprocess.check_output(["du", "-sB1", folder]).split()[0]) / 1e6


def git_add(bench: Bench, tree: Path) -> Callable[[], None]:
    """Edits a file and adds all. The repository is outside the tree, so that stile's calls do not meet it."""
    git = ("git", f"--git-dir={bench.top}/git", f"--work-tree={tree}")
    bench.command(*git, "init", "-q")()
    add = bench.command(*git, "add", "-A")

    def run() -> None:
        with open(tree / OTHER, "a") as file:
            file.write("line\n")
        add()

    return run


def run(bench: Bench) -> None:
    count = 5000 if bench.quick else 100_000
    small, large, files = bench.folder("small"), bench.folder("large"), f"{count:,} files"
    bench.fill(small, SMALL)
    bench.fill(large, count)
    add = git_add(bench, large)
    bench.report(f"first git add -A, {files}", seconds(add), "s")

    with start(bench, large) as large_server, start(bench, small) as small_server:
        edit_large, edit_small = (Client(server).calls("terminal", EDIT) for server in (large_server, small_server))
        bench.report(f"first checkpoint, {files}", seconds(edit_large), "s")
        (store,) = (bench.home / ".local/state/stile").glob("**/history")
        bench.report("its size on disk", megabytes(store), "MB")
        bench.report("the tree's size on disk", megabytes(large), "MB")
        status = Path(f"/proc/{large_server.pid}/status").read_text()
        bench.report("the session's resident memory", int(status.split("VmRSS:")[1].split()[0]) * 1024 / 1e6, "MB")

        # Apart from git's turns, whose edits would give stile a second file to look at.
        warm = bench.race({"large": edit_large, "small": edit_small}, 200, PAUSE)
        added = bench.race({"git": add}, 20)["git"]
    bench.report(f"warm call that edits one file, {SMALL} files", warm["small"], "ms")
    bench.report(f"warm call that edits one file, {files}", warm["large"], "ms")
    bench.report(f"git add -A after one edit, {files}", added, "ms")
    bench.report(f"warm call, {files} / {SMALL} files", warm["large"] / warm["small"], "x", at_most=2)
    bench.report(f"warm call / git add -A, {files}", warm["large"] / added, "x", at_most=None if bench.quick else 0.1)

    for tree, size in (small, f"{SMALL} files"), (large, files):
        one_shot = {f"run {' '.join(flags) or 'without either'}, {size}":
                    bench.command(bench.stile, "run", "--auto", "-C", tree, *flags, "-c", EDIT["command"])
                    for flags in (("--checkpoint",), ("--protect", "*.pem"), ())}
        for name, value in bench.race(one_shot, 5 if tree == large else 50).items():
            bench.report(name, value, "ms")
