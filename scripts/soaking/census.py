"""What a server holds, as the kernel tells it. Only this script's own descendants are ever looked at."""
import contextlib
import ctypes
import os
import re
from collections.abc import Iterator
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
PR_SET_CHILD_SUBREAPER = 36
LISTINGS_MAX = 8


def adopt_orphans() -> None:
    """So that whatever outlives a server stays a descendant."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def read(pid: int, name: str) -> str:
    """Empty for a process that is gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def _listing(pid: int) -> list[int]:
    try:
        tasks = os.listdir(f"/proc/{pid}/task")
    except (FileNotFoundError, ProcessLookupError):
        return []
    return [int(word) for task in tasks for word in read(pid, f"task/{task}/children").split()]


def children(pid: int) -> list[int]:
    """A listing can skip a living child when a sibling that it has named goes. The next listing then differs.
    If no two in a row agree, the result is every child that any of them named, so some may have gone."""
    listings = [_listing(pid)]
    while len(listings) < LISTINGS_MAX:
        listings.append(_listing(pid))
        if listings[-1] == listings[-2]:
            return listings[-1]
    return sorted({child for listing in listings for child in listing})


def descendants(pid: int) -> Iterator[int]:
    for child in children(pid):
        yield child
        yield from descendants(child)


def find_command(server: int, token: str) -> tuple[int, int] | None:
    """The init of the sandbox whose command is named `token`, and that command."""
    for init in children(server):
        for command in children(init):
            if read(command, "cmdline").startswith(token + "\0"):
                return init, command
    return None


def reap_orphans(spare: int = 0) -> None:
    for pid in children(os.getpid()):
        if pid != spare:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG | 0x40000000)  # __WALL


def session_cgroups(command: int) -> set[Path]:
    """The outermost cgroups that stile made around a command, in each hierarchy."""
    found = set()
    for line in read(command, "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if match := re.match(r"/((?:[^/]+/)*?stile-[^/]*)", path):
            found.add(CGROUPS / controllers / match[1])
    return found


def holdings(server: int, cgroups: set[Path]) -> dict[str, int]:
    memory = re.search(r"RssAnon:\s+(\d+)", read(server, "status"))
    return {
        "descriptors": len(os.listdir(f"/proc/{server}/fd")),
        "threads": len(os.listdir(f"/proc/{server}/task")),
        "processes": len(list(descendants(server))),
        "cgroups": sum(1 for top in cgroups for _ in os.walk(top)),
        "mappings": len(read(server, "maps").splitlines()),
        "KiB": int(memory[1]) if memory else 0,
    }
