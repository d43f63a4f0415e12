"""Checkpoints in a small and a large tree, beside `git add -A` and `tar -cf`."""
import random
import shutil
import statistics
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


def fill_with_text(bench: Bench, tree: Path, count: int) -> int:
    """Makes files of 100 to 2,000 bytes, no two alike, and returns their bytes."""
    rng = random.Random(1)
    bench.fill(tree, count)
    return sum(path.write_text(rng.randbytes(rng.randint(50, 1000)).hex()) for path in sorted(tree.glob("*/*/*")))


def first_checkpoint(bench: Bench, tree: Path, size: int, count: int) -> None:
    """Each turn starts with nothing stored and nothing left to write back. The checkpoint is synced; tar's is not."""
    archive, state = bench.top / "tree.tar", bench.home / ".local/state/stile"
    tar = bench.command("tar", "-cf", archive, "-C", tree, ".")
    files = f"{count:,} files"
    peer, own = [], []
    for _ in range(1 if bench.quick else 5):
        archive.unlink(missing_ok=True)
        shutil.rmtree(state, ignore_errors=True)
        bench.command("sync", "-f", tree)()
        with start(bench, tree) as server:
            own.append(seconds(Client(server).calls("terminal", EDIT)))
        peer.append(seconds(tar))
    (store,) = state.glob("**/history")
    bench.report(f"tar -cf, {files}", statistics.median(peer), "s")
    bench.report(f"first checkpoint, {files}", statistics.median(own), "s")
    bench.report("first checkpoint / tar -cf", statistics.median(own) / statistics.median(peer), "x",
                 at_most=None if bench.quick else 2)
    bench.report("the files' bytes", size / 1e6, "MB")
    bench.report("the store on disk", megabytes(store), "MB")
    bench.report("the store / the files' bytes", megabytes(store) * 1e6 / size, "x", at_most=1.2)
    bench.report("the store's overhead for each file", (megabytes(store) * 1e6 - size) / count, "bytes")
    archive.unlink()
    shutil.rmtree(state)


def run(bench: Bench) -> None:
    count = 5000 if bench.quick else 100_000
    small, large, files = bench.folder("small"), bench.folder("large"), f"{count:,} files"
    bench.fill(small, SMALL)
    first_checkpoint(bench, large, fill_with_text(bench, large, count), count)
    add = git_add(bench, large)
    bench.report(f"first git add -A, {files}", seconds(add), "s")

    with start(bench, large) as large_server, start(bench, small) as small_server:
        edit_large, edit_small = (Client(server).calls("terminal", EDIT) for server in (large_server, small_server))
        edit_large()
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
