"""Waiting for the store, and cancelling a checkpoint."""
import contextlib
import fcntl
import os
import shutil
import subprocess

from harness import PATIENCE, eventually
from mcp_client import Mcp
from trees import KEEP, changed, noted, packs, records, store, succeed, traced, wait_for_the_store


@contextlib.contextmanager
def locked(box):
    with open(store(box) / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def test_a_stopped_holder_is_named_and_hangs_nobody(box):
    box.run("touch f", *KEEP)
    script = 'exec 3< "$0"; exec /usr/bin/python3 -c "import fcntl, os; fcntl.flock(3, 2); os.kill(os.getpid(), 19)"'
    with subprocess.Popen(["sh", "-c", script, store(box) / "lock"]) as holder:
        try:
            os.waitid(os.P_PID, holder.pid, os.WSTOPPED)
            others = [box.start(*args) for args in (["undo"], ["changes"], ["run", *KEEP, "touch", "marker"])]
            for other in others:
                assert f"process {holder.pid}, which is stopped" in other.communicate(timeout=PATIENCE)[1]
                assert other.returncode == 125
        finally:
            holder.kill()
    assert os.listdir(box.ws) == ["f"]


def test_the_calls_time_limit_ends_the_wait_at_its_start_and_at_its_end(box):
    with Mcp(box, "--auto") as mcp:
        running = mcp.start("terminal", command="touch began; until [ -e go ]; do sleep 0.01; done", timeout=3)
        eventually((box.ws / "began").exists)
        with locked(box):
            waiting = [mcp.start("terminal", command="touch marker", timeout=1) for _ in range(2)]
            (box.ws / "go").touch()
            for result in map(mcp.result, [running, *waiting]):
                assert result["status"] != "ok" and f"process {os.getpid()}" in str(result)
        assert noted(mcp.call("terminal", command="touch later"), "interrupted")
    assert not (box.ws / "marker").exists()
    assert [change["path"] for change in records(box)[1]["changes"]] == ["began", "go"]


def test_a_call_that_is_cancelled_while_it_waits_never_runs(box):
    box.run("touch f", *KEEP)
    with Mcp(box, "--auto") as mcp:
        with locked(box):
            mcp.cancel(mcp.start("delete_file", path="f"))
            mcp.request("ping")
        changed(mcp, "touch later")
    assert (box.ws / "f").exists()


def test_a_signal_ends_the_wait(box):
    box.run("touch f", *KEEP)
    with locked(box):
        run = box.start("run", "--json", *KEEP, "touch", "marker")
        wait_for_the_store(box, run)
        run.terminate()
        assert "still held" not in "".join(run.communicate(timeout=PATIENCE))
    assert os.listdir(box.ws) == ["f"]


def test_a_history_that_is_deleted_during_the_wait_starts_anew(box):
    box.run("echo mine > f", *KEEP)
    with locked(box):
        run = box.start("run", *KEEP, "rm", "f")
        wait_for_the_store(box, run)
        shutil.rmtree(store(box))
    assert (run.communicate(timeout=PATIENCE)[1], run.returncode)[1] == 0
    succeed(box, "undo")
    assert box.host("cat f") == "mine\n"


def test_a_cancelled_checkpoint_stops_copying(box):
    box.host("for i in $(seq 8); do head -c 2M /dev/urandom > $i; done")
    options = traced(box, "-e", "trace=copy_file_range", "--inject=copy_file_range:delay_exit=200ms:when=1..8")
    with Mcp(box, "--auto", **options) as mcp:
        call = mcp.start("delete_file", path="1")
        eventually(lambda: list(box.state.glob("*/history/packs/1")), "the first copy")
        mcp.cancel(call)
        mcp.request("ping")
        succeed(box, "changes")
        assert sum(pack.stat().st_size for pack in packs(box)) < 16 << 20
        assert changed(mcp, "rm 8") == ["8"]
    succeed(box, "undo")
    assert len(os.listdir(box.ws)) == 8
