"""A call's git and the user's see each other's work while the call runs, and a conflict loses nothing."""
import re

import pytest

from guarded import GRANT, HOLD, RELEASE, REPO, Paused, notes, use_current_git
from harness import eventually
from mcp_client import Mcp

SUBJECTS = "git log --format=%s"


@pytest.fixture(params=["files", "reftable"])
def repo(box, request):
    if request.param == "reftable":
        use_current_git(box)
    box.host(REPO, env={"GIT_DEFAULT_REF_FORMAT": request.param})
    return box


def wait_for(question, answer):
    return f'until [ "$({question})" = {answer} ]; do sleep .02; done'


@pytest.mark.parametrize("script, question, answer", [
    ("echo two >a; git commit -qam second", "git log -1 --format=%s; git --no-optional-locks status -s", "second\n"),
    ("git switch -qc topic", "git branch --show-current", "topic\n"),
    ("echo two >a; git stash -q", "git stash list | wc -l", "1\n"),
])
def test_the_host_sees_a_running_calls_work(repo, script, question, answer):
    with Paused(repo, script, "", "--auto") as call:
        eventually(lambda: repo.host(question) == answer)
        assert call.resume() == (0, "", "")


def test_a_running_call_sees_the_users_work(repo):
    after = wait_for("git branch --show-current", "topic") + ";" + wait_for("git log -1 --format=%s", "outside")
    with Paused(repo, "", after + "; git --no-optional-locks status -s", "--auto") as call:
        repo.host("git switch -qc topic; echo two >a; git commit -qam outside")
        assert call.resume() == (0, "", "")


def test_after_a_job_switches_branch_the_next_commit_goes_there(repo):
    with Mcp(repo, "--auto") as mcp:
        mcp.call("terminal", command="git switch -qc topic && touch up && sleep 600", background=True)
        eventually((repo.ws / "up").exists)
        assert mcp.out("git branch --show-current") == "topic\n"
        mcp.out("git commit -q --allow-empty -m second")
    assert repo.host(f"{SUBJECTS} main; {SUBJECTS} topic").split() == ["first", "second", "first"]


def test_parallel_calls_are_ordered_by_gits_own_locks(repo):
    commit = "until git commit -q --allow-empty -m c{} 2>/dev/null; do sleep .01; done"
    with Mcp(repo, "--auto") as mcp:
        results = [mcp.result(call) for call in [mcp.start("terminal", command=commit.format(n)) for n in range(12)]]
    assert [(result["status"], result["exit_code"]) for result in results] == [("ok", 0)] * 12
    assert sorted(repo.host(SUBJECTS).split()) == sorted(["first", *(f"c{n}" for n in range(12))])


@pytest.mark.parametrize("meanwhile, question, answer", [
    ("git branch other; git tag mine", "git branch --list other; git tag", "  other\nmine\n"),
    ("echo new >b; git add b", "git status -s", "A  b\n"),
    ("echo new >b; git add -N b", "git status -s", " A b\n"),
    ("git gc -q", "git fsck 2>&1", ""),
])
def test_unrelated_changes_do_not_conflict(repo, meanwhile, question, answer):
    with Paused(repo, f"{HOLD}; echo two >a; git commit -qam inside", RELEASE, *GRANT) as call:
        repo.host(meanwhile)
        assert call.resume() == (0, "", "")
    assert repo.host(SUBJECTS) == "inside\nfirst\n" and repo.host(question) == answer


@pytest.mark.parametrize("before, inside, outside, branch", [
    ("", "echo two >a; git commit -qam inside", "echo new >b; git add b; git commit -qm outside b", "main"),
    ("git branch side", "git switch -q side; echo two >a; git commit -qam inside; git switch -q main",
     "git branch -f side $(git commit-tree -p main -m outside main:)", "side"),
])
def test_a_conflicts_note_gives_the_command_that_resolves_it(repo, before, inside, outside, branch):
    repo.host(before)
    with Paused(repo, f"{HOLD}; {inside}; git tag unrelated main", RELEASE, *GRANT) as call:
        repo.host(outside)
        status, _, errors = call.resume()
    assert status == 125 and f"refs/heads/{branch} was also changed outside" in errors
    assert repo.host(f"git tag; {SUBJECTS} {branch}").split() == ["unrelated", "outside", "first"]
    repo.host("git reflog expire --expire=now --all; git gc -q --prune=now")
    repo.host(re.search("To bring it in: `(.*)`", errors)[1], env={"GIT_EDITOR": "true"})
    assert {"inside", "outside"} < set(repo.host(f"{SUBJECTS} {branch}").split())
    assert repo.host(f"git show {branch}:a; git status -s; git stash list") == "two\n"


def test_a_lock_that_the_users_git_holds_is_respected(box):
    box.host(REPO + "; touch .git/index.lock")
    result = box.run("echo two >a; git commit -qam inside", *GRANT)
    assert result["status"] == "failed" and "index.lock is held" in result["reason"]
    assert box.host(f"rm .git/index.lock; {SUBJECTS}; {SUBJECTS} --glob=stile").split() == ["first", "inside", "first"]


def test_a_killed_calls_lock_does_not_stop_later_calls(box):
    box.host(REPO)
    with Mcp(box, "--auto") as mcp:
        mcp.call("terminal", command="git branch early; sleep 600", background=True)
        assert mcp.call("terminal", command="git branch late; touch .git/index.lock; sleep 600",
                        timeout=1)["status"] == "timeout"
        mcp.out("git commit -q --allow-empty -m second")
    assert box.host(f"{SUBJECTS}; git branch --list late").split() == ["second", "first", "late"]


def test_no_call_obeys_what_an_earlier_one_planted(box):
    box.host(REPO)
    plant = "git config alias.planted version; mkdir .git/MERGE_HEAD .git/config.lock; touch up"
    with Mcp(box, "--auto") as mcp:
        assert "alias.planted" in notes(mcp.call("terminal", command=plant))
        mcp.out("rm up; git config user.name other; ! git planted && test ! -e .git/MERGE_HEAD")
        mcp.call("terminal", command=f"{plant}; sleep 600", background=True)
        eventually((box.ws / "up").exists)
        mcp.out("git branch other; ! git planted")


def test_a_private_folder_is_kept_for_the_next_run_and_follows_the_host(box):
    box.host(REPO + "; git branch gone")
    box.out("git branch made", *GRANT)
    (private,) = box.state.glob("*/git.v1/*/mine")
    before = private.stat().st_ino, (private / "refs/heads/made").stat().st_ctime_ns
    box.host("git branch -qD gone; git commit -q --allow-empty -m second")
    assert box.out(f"git tag t; git branch --format='%(refname:short)'; {SUBJECTS}", *GRANT).split() == \
        ["made", "main", "second", "first"]
    assert (private.stat().st_ino, (private / "refs/heads/made").stat().st_ctime_ns) == before
    box.host(f"rm -rf .git; {REPO}")
    assert box.out("git tag u; git for-each-ref --format='%(refname:short)'", *GRANT).split() == ["main", "u"]


def test_a_git_folder_that_is_slowly_removed_takes_no_ref_along(box):
    box.host(REPO + "; git branch one; git branch two")
    script = "cd .git; rm -r objects/info refs/heads/one; sleep .6; rm -rf refs HEAD"
    assert box.run(script, *GRANT)["status"] == "failed"
    assert box.host("git branch --format='%(refname:short)'").split() == ["main", "one", "two"]


@pytest.mark.parametrize("change", [":", "git commit -q --allow-empty -m second"])
def test_a_sync_in_the_middle_of_packing_loses_no_ref(box, change):
    """git writes packed-refs first, and then removes the loose refs."""
    box.host(REPO + "; git branch side")
    with Paused(box, f"{HOLD}; {change}; git pack-refs --all --no-prune; git tag synced; {RELEASE}",
                "rm -f .git/refs/heads/*; git rev-parse main side", *GRANT) as call:
        eventually(lambda: box.host("git tag"))
        status, output, errors = call.resume()
    assert (status, errors) == (0, "") and box.host("git rev-parse main side") == output
