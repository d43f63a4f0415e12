"""What a session learns once and holds to."""
import errno
import json
import shutil

import pytest

from harness import denying
from mcp_client import Mcp

WRITES = [("write_file", {"path": "new", "content": "x"}), ("delete_file", {"path": "a"}),
          ("patch", {"path": "a", "old_string": "old", "new_string": "new"})]


def shell_on_path(box, first):
    """Puts a bash on PATH that does something before it becomes the real one, and gives the variables for it."""
    shell = box.top / "shell/bin/bash"
    shell.parent.mkdir(parents=True, exist_ok=True)
    shell.write_text(f'#!/bin/sh\n{first}\nexec {shutil.which("bash")} "$@"\n')
    shell.chmod(0o755)
    return {"PATH": f"{shell.parent}:{box.env['PATH']}"}


def test_the_preflight_runs_once_even_for_calls_that_start_together(box):
    with Mcp(box, "--auto", env=shell_on_path(box, "echo >>/tmp/starts")) as mcp:
        numbers = [mcp.start("terminal", command="true") for _ in range(4)]
        numbers += [mcp.start("write_file", path=str(i), content="") for i in range(4)]
        assert [mcp.result(number)["status"] for number in numbers] == ["ok"] * 8
        assert int(mcp.out("wc -l </tmp/starts")) == 1 + 4 + 1


def test_a_failed_preflight_is_remembered_for_the_session(box):
    with Mcp(box, "--auto", env=shell_on_path(box, "exit 1")) as mcp:
        failed = mcp.call("terminal", command="touch marker")
        assert failed["status"] == "failed" and "preflight" in failed["reason"]
        repaired = shell_on_path(box, "")
        assert mcp.call("terminal", command="touch marker") == failed
    assert not (box.ws / "marker").exists()
    with Mcp(box, "--auto", env=repaired) as mcp:
        mcp.out("touch marker")


@pytest.mark.parametrize("tool, arguments", WRITES)
def test_nothing_is_written_while_the_sandbox_is_down(box, tool, arguments):
    (box.ws / "a").write_text("old\n")
    broken = shell_on_path(box, "exit 1")
    with Mcp(box, "--auto", env=broken) as mcp:
        assert "old" in mcp.call("read_file", path="a")["text"]
        results = [mcp.call(tool, arguments), box.call(tool, arguments, "--auto", env=broken)]
        assert "old" in mcp.call("read_file", path="a")["text"]
    for result in results:
        assert result["status"] == "denied" and "sandbox is down" in result["reason"]
    assert [(path.name, path.read_text()) for path in box.ws.iterdir()] == [("a", "old\n")]
    assert box.call(tool, arguments, "--auto")["status"] == "ok"


def test_after_a_death_that_cannot_be_confirmed_nothing_more_starts(box):
    (box.ws / "a").write_text("old\n")
    with Mcp(box, "--auto", wrapper=denying("waitid", errno.EPERM)) as mcp:
        first = mcp.call("terminal", command="touch marker")
        later = [mcp.call(*call) for call in [("terminal", {"command": "touch marker"}), *WRITES,
                                              ("search_files", {"pattern": "old"})]]
    assert first["status"] == "failed" and "could not be confirmed" in first["reason"]
    assert all(result["status"] != "ok" and "poisoned" in result["reason"] for result in later)
    assert [(path.name, path.read_text()) for path in box.ws.iterdir()] == [("a", "old\n")]


@pytest.mark.parametrize("tool, arguments", [WRITES[0], ("terminal", {"comand": "ls"}), ("format_disk", {})])
def test_the_fifth_same_refusal_says_stop_and_is_audited(box, tool, arguments):
    with Mcp(box) as mcp:
        results = [mcp.call(tool, arguments) for _ in range(6)]
    assert ["Stop" in result["text"] for result in results] == [False] * 4 + [True] * 2
    assert all(result["status"] == results[0]["status"] != "ok" for result in results)
    assert results[0]["reason"] in results[4]["reason"]
    records = [json.loads(line) for line in box.stile("log", "--json").stdout.splitlines()]
    assert sum(record["event"] == "repeated_refusal" for record in records) == 2


@pytest.mark.parametrize("between", [("terminal", {"command": "true"}), ("terminal", {"comand": "ls"})])
def test_any_other_outcome_starts_the_count_again(box, between):
    with Mcp(box) as mcp:
        for call in [WRITES[0]] * 4 + [between] + [WRITES[0]] * 4 + [("terminal", {"command": "false"})] * 6:
            assert "Stop" not in mcp.call(*call)["text"]
