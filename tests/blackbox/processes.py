"""Looks at processes through /proc while they, and their threads, come and go."""
import os
from pathlib import Path


def _stat(pid):
    """The name, state and parent of a process, or None once it is gone."""
    try:
        head, _, tail = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(") ")
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, parent = tail.split()[:2]
    return head.partition(" (")[2], state, int(parent)


def children(pid):
    """The name of each child process, by its id."""
    # A thread's `children` file can skip a living child when a sibling exits, so each process is asked for its parent.
    stats = {int(entry): _stat(entry) for entry in os.listdir("/proc") if entry.isdigit()}
    return {child: stat[0] for child, stat in stats.items() if stat and stat[2] == pid}


def descendants(pid):
    """The name of each process beneath this one, by its id."""
    found = children(pid)
    for child in list(found):
        found.update(descendants(child))
    return found


def is_alive(pid):
    stat = _stat(pid)
    return stat is not None and stat[1] != "Z"


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))
