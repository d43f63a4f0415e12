"""A call's git and the user's see each other's work while the call runs, and a conflict loses nothing."""
import itertools
import re

import pytest

from guarded import GRANT, HOLD, RELEASE, REPO, Paused, notes, opaque, use_current_git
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


@pytest.mark.parametrize("inward", [False, True])
def test_head_never_arrives_before_its_branch(box, inward):
    box.host(REPO)
    switch = "for i in $(seq 200); do git branch early$i; done; git switch -qc topic"
    watch = "until read -r head <.git/HEAD && [[ $head = */topic ]]; do :; done; test -e .git/refs/heads/topic"
    if inward:
        with Paused(box, HOLD, f"{RELEASE}; {watch}", "--auto") as call:
            box.host(switch)
            assert call.resume() == (0, "", "")
    else:
        with Paused(box, f"{HOLD}; {switch}; {RELEASE}", "", "--auto") as call:
            box.host(watch)
            assert call.resume() == (0, "", "")


def test_after_a_job_switches_branch_the_next_commit_goes_there(repo):
    with Mcp(repo, "--auto") as mcp:
        mcp.call("terminal", command="git switch -qc topic && touch up && sleep 600", background=True)
        eventually((repo.ws / "up").exists)
        assert mcp.out("git branch --show-current") == "topic\n"
        mcp.out("git commit -q --allow-empty -m second")
    assert repo.host(f"{SUBJECTS} main; {SUBJECTS} topic").split() == ["first", "second", "first"]


def test_parallel_calls_are_ordered_by_gits_own_locks(repo):
    # Each has its own author, since parallel gits share one file for their messages, also unconfined.
    commit = "until GIT_AUTHOR_NAME=c{} git commit -q --allow-empty -m more 2>/dev/null; do sleep .01; done"
    with Mcp(repo, "--auto") as mcp:
        results = [mcp.result(call) for call in [mcp.start("terminal", command=commit.format(n)) for n in range(12)]]
    assert [(result["status"], result["exit_code"]) for result in results] == [("ok", 0)] * 12
    assert sorted(repo.host("git log --format=%an --min-parents=1").split()) == sorted(f"c{n}" for n in range(12))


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


# An index this large is compared by its size and time.
LARGE = REPO + "; for n in $(seq 1200); do echo $n >file$n; done; git add .; git commit -qm many"


def test_what_the_user_staged_in_a_large_index_outlives_a_merge(box):
    box.host(LARGE)
    with Paused(box, f"{HOLD}; echo inside >file1; git add file1", RELEASE, *GRANT) as call:
        box.host("echo outside >file2; git add file2")
        assert call.resume() == (0, "", "")
    box.out("echo later >file3; git add file3", *GRANT)
    assert box.host("git diff --cached --name-only").split() == ["file1", "file2", "file3"]


def test_a_dropped_mark_does_not_land_with_the_next_change_to_a_large_index(box):
    box.host(LARGE)
    assert "marks were dropped" in notes(box.run("git update-index --assume-unchanged a", *GRANT))
    box.out("echo later >file3; git add file3", *GRANT)
    assert box.host("git ls-files -v a") == "H a\n"


def test_a_refused_change_is_taken_back_inside_though_a_lock_delays_that(box):
    box.host(REPO + "; git branch side; sleep .1")
    with Mcp(box, "--auto") as mcp:
        mcp.call("terminal", command=opaque("touch up; sleep 600"), background=True)
        eventually((box.ws / "up").exists)
        result = mcp.call("terminal", command=opaque("git branch -D side; touch .git/refs/heads/side.lock"))
        assert result["status"] == "failed"
    assert box.out("git branch later; git branch --list side", *GRANT) == "  side\n"


def test_a_setting_of_the_users_arrives_though_the_calls_own_had_to_wait(box):
    box.host(REPO)
    before = "cp .git/config saved; git config alias.planted version; git tag seen"
    after = "until git rev-parse -q --verify outside >/dev/null; do sleep .02; done; cp saved .git/config"
    with Paused(box, before, after, *GRANT) as call:
        eventually(lambda: box.host("git tag"))
        box.host("git config user.name mine; sleep .3; git tag outside")
        assert call.resume() == (0, "", "")
    assert box.out("git tag later; git config --local user.name", *GRANT) == "mine\n"


STASHES = "for n in 1 2 3; do echo $n >a; git stash -qm s$n; done"
STASHED = "git stash list --format=%gs | cut -d' ' -f3"


def test_dropping_an_older_stash_needs_the_grant(repo):
    repo.host(STASHES)
    result = repo.run(opaque("git stash drop -q stash@{1}"), "--auto")
    assert repo.host(STASHED).split() == ["s3", "s2", "s1"]
    assert result["status"] == "failed" and "--grant git:write" in result["reason"]
    with Paused(repo, f"{HOLD}; git stash drop -q stash@{{1}}", RELEASE, *GRANT) as call:
        repo.host("git branch unrelated")
        assert call.resume() == (0, "", "")
    assert repo.host(STASHED).split() == ["s3", "s1"]


@pytest.mark.parametrize("inside, outside, left", [
    ("git stash drop -q", "git stash drop -q stash@{1}", ["s3", "s1"]),
    ("git stash drop -q stash@{1}", "echo 4 >a; git stash -qm s4", ["s4", "s3", "s2", "s1"]),
])
def test_a_stash_that_both_sides_rewrote_stays_the_users(repo, inside, outside, left):
    repo.host(STASHES)
    with Paused(repo, f"{HOLD}; {inside}", RELEASE, *GRANT) as call:
        repo.host(outside)
        status, _, errors = call.resume()
    assert status == 125 and "refs/stash was also changed outside" in errors
    assert repo.host(STASHED).split() == left
    assert repo.host("git rev-parse stash") == repo.host("git stash list -1 --format=%H")


def test_a_new_stash_leaves_the_users_entries_alone(repo):
    repo.host(STASHES)
    entries = "git stash list --format='%gn %gs'"
    before = repo.host(entries)
    with Paused(repo, f"{HOLD}; echo 4 >a; git stash -qm s4", RELEASE, "--auto") as call:
        repo.host("git branch unrelated")
        assert call.resume() == (0, "", "")
    assert repo.host(STASHED).split() == ["s4", "s3", "s2", "s1"] and repo.host(entries).endswith(before)


def test_every_stash_of_the_calls_is_rescued(repo):
    with Paused(repo, f"{HOLD}; {STASHES}", RELEASE, "--auto") as call:
        repo.host("echo 4 >a; git stash -qm s4")
        status, _, errors = call.resume()
    assert status == 125
    repo.host("git gc -q --prune=now; " + "; ".join(re.findall("To bring it in: `(.*)`", errors)))
    assert sorted(repo.host("git stash list --format=%s | cut -d' ' -f3").split()) == ["s1", "s2", "s3", "s4"]


@pytest.mark.parametrize("inside, outside", [
    ("a", "git branch a/b"), ("a", "git branch a/b; git pack-refs --all"), ("a/b", "git branch a; git pack-refs --all"),
])
def test_a_ref_in_the_way_of_another_holds_back_only_that_one(repo, inside, outside):
    script = f"{HOLD}; git branch {inside} $(git commit-tree -m inside main:); git tag z"
    with Paused(repo, script, RELEASE, *GRANT) as call:
        repo.host(outside)
        status, _, errors = call.resume()
    assert status == 125 and f"in the way of refs/heads/{inside}" in errors
    assert repo.host(f"git tag; git branch --list {inside}; {SUBJECTS} --glob=stile").split() == ["z", "inside"]


def test_removals_cross_both_ways_after_syncs_that_found_the_same_names(box):
    """A listing of the base is spared while nothing was added to it. So each removal here undoes an addition."""
    box.host(f"{REPO}; for n in $(seq 400); do echo create refs/heads/branch-$n HEAD; done | git update-ref --stdin")
    commit, listed = "git commit -q --allow-empty -m x", opaque("git branch --list passing")
    with Mcp(box, "--auto") as mcp:
        for adds, removes in itertools.product((mcp.out, box.host), repeat=2):
            for step in commit, commit:
                mcp.out(step)
            adds("git branch passing")
            assert mcp.out(listed) and box.host("git branch --list passing")
            removes("git branch -qD passing")
            assert mcp.out(listed) == box.host("git branch --list passing") == ""
        assert mcp.out(opaque("git reflog main")) == box.host("git reflog main")
    assert len(box.host("git reflog main").splitlines()) == 9


def test_what_a_waiting_script_writes_after_a_commit_is_not_seen_before_the_commit(box):
    box.host(REPO)
    script = "git commit -q --allow-empty -m step; touch ready; echo; until test -e go; do sleep .02; done"
    with box.start("run", "--auto", "-c", script) as call:
        call.stdout.readline()
        seen = box.host("git log -1 --format=%s; touch go")
    assert seen == "step\n"
