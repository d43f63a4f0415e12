"""Commits in a warm session, beside plain git: in a small repository, and one with many refs and files."""
import contextlib
import subprocess
from collections.abc import Callable
from pathlib import Path

from case_session import PAUSE, Client
from harness import Bench

COMMIT = "echo line >> p0/d0/f0.txt && git commit -qam edit"
# It cannot be judged from its text, so it gets the private git folder.
NO_GIT = "/bin/true; eval \"$NOTHING\""
ALLOWANCE_MS = 20


def make_repository(bench: Bench, name: str, files: int, refs: int) -> Path:
    tree = bench.folder(name)
    bench.fill(tree, files)
    script = f"""git init -q; git add -A; git commit -qm first; git gc -q; git config gc.auto 0
        seq {refs} | sed "s|.*|create refs/heads/b& $(git rev-parse HEAD)|" | git update-ref --stdin"""
    subprocess.run(["bash", "-ec", script], cwd=tree, env=bench.env, check=True)
    return tree


def run(bench: Bench) -> None:
    (bench.home / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n")
    files, refs = (1000, 100) if bench.quick else (100_000, 5000)
    sizes = {"1 file": (1, 0), f"{files:,} files and {refs:,} loose refs": (files, refs)}
    without_git: dict[str, Callable[[], object]] = {}
    with contextlib.ExitStack() as servers:
        for number, (size, counts) in enumerate(sizes.items()):
            # Each side has a repository of its own, so that neither pays for the other's commits.
            own, plain = (make_repository(bench, f"{side}{number}", *counts) for side in ("own", "plain"))
            bench.command("sync", "-f", own)()
            client = Client(servers.enter_context(subprocess.Popen(
                [bench.stile, "mcp", "--auto"], cwd=own, env=bench.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)))
            times = bench.race({"stile": client.calls("terminal", {"command": COMMIT}),
                                "plain": bench.command("bash", "-c", f'cd "$0" && {COMMIT}', plain)}, 40, PAUSE)
            bench.report(f"plain commit, {size}", times["plain"], "ms")
            bench.report(f"commit in a warm session, {size}", times["stile"], "ms")
            ratio = (times["stile"] - ALLOWANCE_MS) / times["plain"]
            bench.report(f"(that - {ALLOWANCE_MS} ms) / plain commit", ratio, "x", at_most=None if bench.quick else 1.5)
            without_git[size] = client.calls("terminal", {"command": NO_GIT})
        times = bench.race(without_git, 200, PAUSE)
    for size, value in times.items():
        bench.report(f"call without git, {size}", value, "ms")
    small, large = times.values()
    bench.report("call without git, large / small repository", large / small, "x", at_most=None if bench.quick else 1.1)
