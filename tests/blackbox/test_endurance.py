"""A session's descriptors, memory, processes and cgroups stay flat. STILE_CALLS=10000 makes it a long run."""
import itertools
import os
import re
from pathlib import Path

import pytest

from cgroups import Pen
from harness import STILE, eventually
from mcp_client import MODERN, YES, Mcp
from processes import children, descriptors

CALLS = int(os.environ.get("STILE_CALLS", "400"))
WARM_UP = 400
# One of each kind of call that takes resources. The client says yes to those that write.
MIX = [
    ("terminal", {"command": "echo out; echo err >&2"}, "ok"),
    ("terminal", {"command": "true"}, "ok"),
    ("read_file", {"path": "a"}, "ok"),
    ("write_file", {"path": "b", "content": "x"}, "ok"),
    ("terminal", {"command": "rm b; sleep 60 & false"}, "ok"),
    ("search_files", {"pattern": "line"}, "ok"),
    ("read_file", {"path": "absent"}, "not_found"),
    ("terminal", {"command": "true", "background": True}, "ok"),
    ("terminal", {"comand": "true"}, "invalid"),
    ("write_file", {"path": "/etc/absent", "content": "{}"}, "denied"),
    ("write_file", {"path": ".mcp.json", "content": "{}"}, "ok"),
]


@pytest.fixture
def pen():
    made = Pen()
    yield made
    made.close()


def counts(pid, pen):
    return {"descriptors": descriptors(pid), "threads": len(os.listdir(f"/proc/{pid}/task")),
            "children": len(children(pid)), "cgroups": len(pen.made())}


def own_kib(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def work(mcp, count):
    for tool, arguments, status in itertools.islice(itertools.cycle(MIX), count):
        result = mcp.call(tool, arguments)
        assert result["status"] == status, result


@pytest.mark.heavy
def test_many_calls_leave_a_session_as_it_was(box, pen):
    (box.ws / "a").write_text("line\n" * 100)
    # With one arena, memory does not depend on which thread happened to run which call.
    with Mcp(box, "--ask", version=MODERN, answer=YES, wrapper=pen.wrapper, env={"MALLOC_ARENA_MAX": "1"}) as mcp:
        pid = mcp.process.pid
        work(mcp, WARM_UP)
        before, memory = counts(pid, pen), own_kib(pid)
        work(mcp, CALLS)
        after, growth = counts(pid, pen), own_kib(pid) - memory
        print(f"after {WARM_UP} calls: {before}, {memory} KiB; after {CALLS} more: {after}, {growth:+} KiB")
        # Spare sandboxes come and go. One leak in any call of the mix would add a tenth of CALLS.
        eventually(lambda: all(value <= before[name] + 24 for name, value in counts(pid, pen).items()), after)
        # AddressSanitizer holds on to freed memory, and reports leaks itself when the server ends.
        if b"__asan_init" not in Path(STILE).read_bytes():
            assert growth < 1024
    pen.assert_empty()
