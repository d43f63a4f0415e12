"""No commit is lost when stile is killed in a sync, or a disk is full."""
import itertools
import signal

import pytest

from guarded import GRANT, HOLD, REPO, Paused, notes, use_current_git
from mcp_client import Mcp
from trees import small_disk, traced

# The lock keeps everything back for the last sync, which the main thread runs.
COMMIT = HOLD + "; echo {0} >a; git commit -qam {0}; git tag {0}; touch ../done/{0}"
SOUND = "git status -s; git fsck --no-dangling 2>&1; find .git -name '*.lock' -o -name 'tmp_*'"


def exhaustive(calls):
    return pytest.param(calls, marks=pytest.mark.release)


@pytest.mark.heavy
@pytest.mark.parametrize("calls", ["renameat", "linkat", *map(exhaustive, ("unlinkat", "write")), "pwrite64,ftruncate"])
@pytest.mark.parametrize("refs", ["files", "reftable"])
def test_a_kill_at_any_step_of_a_sync_loses_nothing(box, refs, calls):
    if refs == "reftable":
        use_current_git(box)
    box.host(REPO + "; mkdir ../done", env={"GIT_DEFAULT_REF_FORMAT": refs})
    flags, kills = (*GRANT, "--add-dir", box.top / "done"), 0
    for step in itertools.count(1):
        box.out("git branch -f warm", *flags)
        name = f"c{step}"
        options = traced(box, "-e", f"trace={calls}", f"--inject={calls}:signal=KILL:when={step}")
        options["wrapper"] = [word for word in options["wrapper"] if word != "-f"]
        status = box.stile("run", *flags, "-c", COMMIT.format(name), **options).returncode
        assert status in (0, -signal.SIGKILL)
        recovery = box.run("true")
        if (box.top / "done" / name).exists():
            kills += status != 0
            assert not notes(recovery), notes(recovery)
            assert box.host(f"git log -1 --format=%s; git show {name}:a; {SOUND}") == f"{name}\n{name}\n", step
        if status == 0:
            break
    assert kills


def test_a_full_repository_disk_delays_the_commit(box):
    with small_disk(box, box.ws) as disk:
        disk.run(REPO.replace("init -q", "init -q --template="))
        with Mcp(box, *GRANT, **disk.options) as mcp:
            mcp.out("echo two >a")
            disk.fill()
            result = mcp.call("terminal", command="git commit -qam second")
            assert result["status"] == "failed" and "Free some space" in result["reason"]
            assert disk.run("git log --format=%s") == ["first"]
            (disk.path / "filler").unlink()
            assert mcp.out("git log --format=%s") == "second\nfirst\n"
        assert disk.run(SOUND) == []


def test_a_full_state_disk_loses_no_commit(box):
    box.host(REPO)
    box.state.mkdir(parents=True)
    with small_disk(box, box.state) as disk:
        script = HOLD + "; echo two >a; git commit -qam second"
        with Paused(box, script, "", *GRANT, **disk.options) as call:
            disk.fill()
            call.resume()
        (disk.path / "filler").unlink()
        box.out("git branch later", *GRANT, **disk.options)
    assert box.host(f"git log --format=%s later; {SOUND}") == "second\nfirst\n"


def test_a_prune_keeps_what_a_killed_call_has_not_landed(box):
    box.host(REPO)
    with Paused(box, HOLD + "; git commit -q --allow-empty -m second", "", *GRANT) as call:
        call.kill()
    assert box.stile("state", "prune", box.ws).returncode == 0
    assert box.out("git log --format=%s") == "second\nfirst\n"
    assert box.stile("state", "prune", box.ws).returncode == 0 and not list(box.state.glob("*/git.v1"))
