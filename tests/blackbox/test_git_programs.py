"""In --auto, a program that uses git itself may add to history. Taking from it needs git:write."""
import os
import shutil

import pytest

from guarded import GRANT, HOLD, REPO, TOOLS, Paused, notes, opaque, use_current_git
from harness import eventually, need
from mcp_client import Mcp

HISTORY = REPO + "; git branch side; echo two >a; git commit -qam second; git tag v1; echo 3 >a; git stash -q"
STATE = "git for-each-ref; git stash list; git config --local -l; git status -s"
MODES = [("--auto",), ("--auto", "--checkpoint")]


@pytest.fixture(params=["files", "reftable"])
def repo(box, request):
    if request.param == "reftable":
        use_current_git(box)
    box.host(HISTORY, env={"GIT_DEFAULT_REF_FORMAT": request.param})
    return box


def test_commits_branches_tags_and_stashes_land(repo):
    result = repo.run(opaque("""set -e; echo 4 >a; git commit -qam third; git tag -am v2 v2; git branch -q --track new
        git branch -f side main; echo 5 >a; git stash -q; echo 6 >a; git stash -q; git stash drop -q"""), "--auto")
    assert (result["status"], result["exit_code"], result["notes"]) == ("ok", 0, [])
    landed = repo.host("git log -1 --format=%s side; git tag; git stash list | wc -l; git config branch.new.remote")
    assert landed.split() == ["third", "v1", "v2", "2", "."]


@pytest.mark.parametrize("script", [
    "git branch -D side", "git tag -d v1", "git tag -f v1 side", "git reset -q --soft HEAD~", "git stash clear",
    "git commit -q --amend -m other", "git stash drop -q; echo 4 >a; git stash -q",
])
def test_taking_from_history_fails_and_names_the_grant(repo, script):
    before = repo.host(STATE)
    result = repo.run(opaque(script), "--auto")
    assert result["status"] == "failed" and "--grant git:write" in result["reason"]
    assert "".join(line for line in repo.host(STATE).splitlines(True) if "refs/stile/" not in line) == before
    repo.out(opaque(script), *GRANT)
    assert repo.host(STATE) != before


def test_a_program_may_take_back_what_it_added_itself(repo):
    before = repo.host(STATE)
    with Paused(repo, "echo 4 >a; git stash -q; git branch temporary",
                "git stash drop -q; git branch -qD temporary", "--auto") as call:
        eventually(lambda: repo.host("git branch --list temporary"))
        assert call.resume() == (0, "", "")
    assert repo.host(STATE) == before


def test_settings_and_reflogs_need_the_grant(box):
    box.host(HISTORY)
    before = box.host(f"{STATE}; git reflog")
    result = box.run(opaque("git config user.name other; git reflog expire --expire=now HEAD main"), "--auto")
    assert "user.name" in notes(result) and "--grant git:write" in notes(result)
    assert box.host(f"{STATE}; git reflog") == before
    assert "--grant git:write" in box.run(opaque(f"{HOLD}; git sparse-checkout set x"), "--auto")["reason"]
    assert box.host(f"{STATE}; git reflog") == before


def test_a_job_does_not_borrow_a_later_calls_grant(box):
    box.host(HISTORY)
    with Mcp(box, "--auto") as mcp:
        mcp.call("terminal", command=opaque("git branch -D side; touch up; sleep 600"), background=True)
        eventually((box.ws / "up").exists)
        mcp.out("git branch other")
    assert box.host("git branch --format='%(refname:short)'").split() == ["main", "other", "side"]


@pytest.mark.parametrize("flags, advice", [(("--revoke", "git:write"), "--revoke"), (("--stage",), "--stage")])
def test_the_operator_can_take_it_all_away(box, flags, advice):
    box.host(REPO)
    result = box.run(opaque("git commit --allow-empty -m second"), "--auto", *flags)
    assert result["exit_code"] == 128 and advice in notes(result)
    assert box.host("git log --format=%s") == "first\n"


@pytest.mark.parametrize("script", ["exit 1", "git show missing"])
def test_no_grant_is_advised_when_git_was_not_refused(box, script):
    box.host(REPO)
    assert box.run(opaque(script), "--auto")["notes"] == []


@pytest.mark.heavy
@pytest.mark.parametrize("flags", MODES)
def test_npm_version(box, flags):
    need(npm := shutil.which("npm"), "npm")
    box.env["PATH"] = f"{os.path.dirname(npm)}:{box.env['PATH']}"
    box.host("""echo '{"name": "t", "version": "1.0.0"}' >package.json; git init -q; git add .; git commit -qm first""")
    box.out("npm version patch --no-update-notifier", *flags)
    assert box.host("git describe; git status -s") == "v1.0.1\n"


@pytest.mark.parametrize("flags", MODES)
def test_jj_reads_and_commits_through_gitoxide(box, flags):
    use_current_git(box)
    need(os.path.exists(f"{TOOLS}/jj"), "jj, from scripts/setup-tools")
    box.host(f"{REPO}; jj git init --colocate")
    result = box.run("echo two >a; JJ_USER=t JJ_EMAIL=t@example.invalid jj commit -m second", *flags)
    assert (result["status"], result["exit_code"]) == ("ok", 0), result
    assert box.host("git log --format=%s; git fsck --no-dangling 2>&1; git status -s") == "second\nfirst\n"


@pytest.mark.parametrize("flags", MODES)
@pytest.mark.parametrize("place", [".", "deps/lib"])
def test_a_repository_that_a_program_makes_stays_without_its_hooks(box, flags, place):
    box.out(opaque(f"mkdir -p {place}; cd {place}; {REPO}; install /bin/false .git/hooks/pre-commit"), *flags)
    assert box.host(f"cd {place}; git commit -q --allow-empty -m second; git log --format=%s") == "second\nfirst\n"


def test_a_clone_keeps_its_copies_of_the_workspaces_protected_files(box):
    box.host(f"mkdir .vscode; echo '{{}}' >.vscode/settings.json; {REPO}; git add .; git commit -qm settings")
    box.out("git clone -q . copy", "--auto", "--checkpoint")
    assert box.host("git -C copy status -s") == ""


def test_another_worktree_that_is_shown_looks_as_it_does_outside(box):
    box.host(f"{HISTORY}; git worktree add -q ../other side")
    assert box.out(opaque("git -C ../other status -s"), "--auto", "--read", box.top / "other") == ""


def test_a_shallow_line_cannot_cut_history_off(box):
    box.host(REPO)
    script = f"""{HOLD}; who='t <t@example.invalid> 1 +0000'
        cut=$(printf 'tree %s\\nparent %s\\nparent %040d\\nauthor %s\\ncommitter %s\\n\\ncut\\n' \\
            $(git rev-parse main: main) 1 "$who" "$who" | git hash-object -wt commit --stdin)
        echo $cut >.git/shallow; echo $cut >.git/refs/heads/main"""
    result = box.run(opaque(script), "--auto")
    assert box.host("git log --format=%s") == "first\n"
    assert result["status"] == "failed" and "--grant git:write" in result["reason"]


def test_a_branch_cannot_be_pointed_at_a_url_without_the_grant(box):
    box.host(REPO)
    result = box.run(opaque("git config branch.main.remote https://example.invalid/x"), "--auto")
    assert box.host("git config branch.main.remote || true") == "" and "--grant git:write" in notes(result)


def test_a_worktree_whose_folder_is_away_keeps_its_head(box):
    box.host(REPO + "; git worktree add -q --detach tree; mv tree ../away")
    box.run(opaque("rm .git/worktrees/tree/HEAD"), "--auto")
    assert box.host("mv ../away tree; git -C tree log --format=%s") == "first\n"


def test_a_refused_rename_does_not_keep_a_commit_back(repo):
    script = f"{HOLD}; git commit -q --allow-empty -m third; git branch -m side side/b; git tag z"
    result = repo.run(opaque(script), "--auto")
    assert result["status"] == "failed" and "--grant git:write" in result["reason"]
    assert repo.host("git log -1 --format=%s z; git branch --list 'side*'").split() == ["third", "side"]
