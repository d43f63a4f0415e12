"""A session's calls share one set of limits, and each result tells of its own call."""
import os
import shutil

import pytest

from cgroups import IS_V2, Pen
from harness import eventually, program
from mcp_client import Mcp

MIB = 1 << 20


@pytest.fixture(autouse=True)
def consume(box):
    shutil.copy(program("consume"), box.ws)


def hold(box, mcp, load):
    """Starts a job that takes `load` and keeps it."""
    os.mkfifo(box.ws / "forever")
    mcp.call("terminal", command=f"exec ./consume {load} hold <>forever >held", background=True)
    eventually(lambda: (box.ws / "held").exists() and "holding" in (box.ws / "held").read_text(), "the job's load")


def test_a_limit_is_reported_for_the_call_that_met_it_and_no_other(box):
    with Mcp(box, "--memory", "64M", "--tasks", "24", "--cpu", "none") as mcp:
        for command, limit in [("./consume memory 128", "memory"), ("./consume tasks 100", "tasks")]:
            assert mcp.call("terminal", command=command)["limit"] == limit
            assert mcp.call("terminal", command="true")["limit"] is None
        assert mcp.call("terminal", command="true")["usage"]["peak_memory_bytes"] < 32 * MIB


def test_throttling_is_not_carried_over_to_the_next_call(box):
    with Mcp(box, "--cpu", "10") as mcp:
        busy = mcp.call("terminal", command="./consume cpu 2 3000")
        assert "--cpu" in busy["text"] and "session" in busy["text"]

        def sleeps_unthrottled():
            usage = mcp.call("terminal", command="exec sleep 3")["usage"]
            return usage["throttled_ms"] < usage["wall_ms"] - 1500
        # On a slow machine a call's own start is throttled for seconds, and so is the next sandbox's.
        eventually(sleeps_unthrottled)


def test_what_an_ended_call_left_in_tmp_still_counts(box):
    with Mcp(box, "--memory", "64M") as mcp:
        mcp.out("head -c 30M /dev/zero >/tmp/held")
        result = mcp.call("terminal", command="./consume memory 44")
        assert result["limit"] == "memory" and "session" in result["text"]
        mcp.out("rm /tmp/held; ./consume memory 44")


def test_a_job_and_a_call_share_the_task_limit(box):
    with Mcp(box, "--auto", "--tasks", "30") as mcp:
        hold(box, mcp, "tasks 19")
        result = mcp.call("terminal", command="exec ./consume tasks 20")
        assert result["limit"] == "tasks" and int(result["stdout"]) <= 9


def test_a_session_at_its_task_limit_says_so_and_recovers(box):
    with Mcp(box, "--auto", "--tasks", "12") as mcp:
        hold(box, mcp, "tasks 40")
        result = mcp.call("terminal", command="exec ./consume tasks 1")
        assert "--tasks" in result["text"] and result["exit_code"] != 0
        mcp.call("job", action="stop", id=1)
        assert mcp.out("echo again") == "again\n"


def test_a_session_has_one_scope_and_leaves_nothing(box):
    pen = Pen()
    try:
        with Mcp(box, wrapper=pen.wrapper) as mcp:
            mcp.out("true")
            units = pen.units()
            for _ in range(5):
                mcp.out("true")
            assert pen.made() and pen.units() == units and len(units) == IS_V2
        pen.assert_empty()
        killed = Mcp(box, wrapper=pen.wrapper)
        killed.out("true")
        killed.process.kill()
        killed.close()
        box.out("true", wrapper=pen.wrapper)
        pen.assert_empty()
    finally:
        pen.close()
