"""--repo: a workspace that is one folder of a repository."""
import os

import pytest

from guarded import REPO, notes, opaque
from harness import IS_ROOT
from mcp_client import Mcp

MONOREPO = """git init -q; mkdir app lib; echo one | tee app/a lib/b >/dev/null; git add .; git commit -qm first
    git switch -qc near; echo near >app/a; git commit -qam near
    git switch -qc far; echo far >lib/b; git commit -qam far; git switch -q main"""
IN_APP = ("--auto", "-C", "app")


def test_without_it_the_first_failure_names_it(box):
    box.host(MONOREPO)
    with Mcp(box, *IN_APP) as mcp:
        assert mcp.call("terminal", command="true")["notes"] == []
        assert "--repo" in notes(mcp.call("terminal", command="git log"))
        assert mcp.call("terminal", command="git log")["notes"] == []


def test_the_rest_is_shown_read_only_and_commits_land(box):
    box.host(MONOREPO)
    assert box.out("git log --format=%s; cat ../lib/b", "--repo", "-C", "app") == "first\none\n"
    assert box.run("echo two >../lib/b", *IN_APP, "--repo")["exit_code"] == 1
    box.out("git switch -q near && echo two >a && git commit -qam second", *IN_APP, "--repo")
    assert box.host("git log --format=%s; git status -s").split() == ["second", "near", "first"]


def test_it_works_in_a_linked_worktree(box):
    box.host(f"{MONOREPO}; git worktree add -q ../tree near")
    box.out("echo two >a && git commit -qam second", "--auto", "--repo", cwd=box.top / "tree/app")
    assert box.host("git log -1 --format=%s near; git -C ../tree status -s") == "second\n"


@pytest.mark.parametrize("script", ["git switch -q far", "git rm -q --cached ../lib/b", "git reset -q --soft far"])
def test_a_change_beyond_the_workspace_fails_and_names_the_root(box, script):
    box.host(MONOREPO)
    result = box.run(script, *IN_APP, "--repo")
    assert result["status"] == "failed" and f"-C {box.ws}" in result["reason"]
    assert box.host("git log --format=%s; git diff --cached --name-only; cat lib/b") == "first\none\n"


def test_a_repository_at_home_does_not_count(box):
    box.host("git init -q; mkdir project; echo FAKE >secret", cwd=box.home)
    for flags in (), ("--repo",):
        result = box.run("cat $(dirname $PWD)/secret", *flags, cwd=box.home / "project")
        assert result["exit_code"] == 1 and "--repo" not in notes(result)


@pytest.mark.skipif(not IS_ROOT, reason="only root can give a folder away")
def test_another_users_repository_does_not_count(box):
    box.host(MONOREPO)
    os.chown(box.ws / ".git", 4321, 4321)
    assert box.run("cat $(dirname $PWD)/lib/b", *IN_APP, "--repo")["exit_code"] == 1


def test_a_workspaces_own_policy_cannot_ask_for_it(box):
    box.host(MONOREPO + """; echo '{"version": 1, "repo": true}' >app/.stile.json""")
    assert "one" not in box.stile("run", *IN_APP, "-c", "cat $(dirname $PWD)/lib/b").stdout


def test_a_pointer_in_the_workspace_does_not_open_another_repository_for_writing(box):
    box.host(f"{MONOREPO}; mkdir lib/other; (cd lib/other; {REPO})")
    box.host(f"mkdir app/door; echo 'gitdir: {box.ws}/lib/other/.git' >app/door/.git")
    box.run("git -C door tag planted", *IN_APP, "--repo", "--checkpoint")
    assert box.host("git -C lib/other tag") == ""


def test_a_state_folder_in_the_repository_is_not_shown(box):
    box.host(MONOREPO)
    box.env["XDG_STATE_HOME"] = str(box.ws / "state")
    box.host("mkdir -p -m 700 state state/stile; echo FAKE >state/stile/canary")
    assert box.run(opaque("cat ../lib/b ../state/stile/canary"), *IN_APP, "--repo")["stdout"] == "one\n"
