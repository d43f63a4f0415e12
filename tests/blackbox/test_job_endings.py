"""A job that stile ends or fails says why, in the words of the audit trail."""
from harness import eventually
from mcp_client import Mcp
from test_audit import records
from test_terminal import read_until, start


def ending(box, mcp, job):
    """The outcome on which `read`, `list` and the trail agree, and the two texts."""
    read = read_until(mcp, job)[1]
    listing = mcp.call("job", action="list")
    outcome, [recorded] = read["outcome"], records(box, "job_ended")
    assert (read["status"], read["reason"]) == ("ok", None) and listing["jobs"][0]["outcome"] == outcome
    for key in "status", "reason", "exit_code", "signal", "limit":
        assert outcome[key] == recorded[key]
    return outcome, read["text"], listing["text"]


def test_a_time_limit(box):
    with Mcp(box) as mcp:
        outcome, *texts = ending(box, mcp, start(mcp, "sleep 600", timeout=0.1))
    assert outcome["status"] == "timeout" and all("time limit of 0.1 s" in text for text in texts)


def test_the_memory_limit(box):
    with Mcp(box, "--auto", "--memory", "64M") as mcp:
        outcome, *texts = ending(box, mcp, start(mcp, "exec tail /dev/zero"))
    assert outcome["limit"] == "memory" and all("killed at the memory limit" in text for text in texts)


def test_a_cover_that_fell_away(box):
    box.host("mkdir keys")
    with Mcp(box, "--auto", "--hide", "keys") as mcp:
        job = start(mcp, "touch up; sleep 600")
        eventually((box.ws / "up").exists)
        assert "outcome" not in mcp.call("job", action="list")["jobs"][0]
        box.host("rmdir keys; ln -s elsewhere keys")
        outcome, *texts = ending(box, mcp, job)
        assert outcome["reason"] in mcp.call("job", action="read", id=job)["notes"][0]
    assert outcome["status"] == "failed" and all("keys was replaced" in text for text in texts)


def test_git_changes_that_did_not_land(box):
    box.host("git init -q; git commit -q --allow-empty -m first")
    with Mcp(box, "--auto", "--grant", "git:write") as mcp:
        job = start(mcp, "read go; git commit -q --allow-empty -m second")
        (box.ws / ".git/refs/heads/main.lock").touch()
        mcp.call("job", action="write", id=job, input="go\n")
        outcome, *texts = ending(box, mcp, job)
    assert (outcome["status"], outcome["exit_code"]) == ("failed", 0)
    assert all("exit code 0, but stile failed it" in text and outcome["reason"] in text for text in texts)


def test_a_request_and_the_end_of_the_session(box):
    with Mcp(box) as mcp:
        stopped = mcp.call("job", action="stop", id=start(mcp, "sleep 600"))
        start(mcp, "sleep 600")
    first, second = (record["reason"] for record in records(box, "job_ended"))
    assert "on request" in first == stopped["outcome"]["reason"] and "its session ended" in second


def test_a_kill_that_cannot_reach_a_job_names_the_job_tool(box):
    def noted(script):
        return any("`job` tool" in note for note in mcp.call("terminal", command=script)["notes"])

    assert box.stile("run", "--auto", "-c", "kill -0 99999").returncode == 1
    with Mcp(box, "--auto") as mcp:
        assert not noted("kill -0 $(cat pid)")
        start(mcp, "echo $$ >new; mv new pid; exec sleep 600")
        eventually((box.ws / "pid").exists)
        assert noted("kill -0 $(cat pid)") and not noted("false")
