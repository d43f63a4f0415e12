"""A held file that the host lacks is seen by later calls where it can be, and a note says so where it cannot."""
import subprocess

import pytest

from guarded import REPO, Paused, held, notes, opaque
from harness import PATIENCE, WITHOUT_NAMESPACES
from test_named_sessions import IN, start  # noqa: F401

HOOK = ".git/hooks/pre-commit"
UNSEEN = "missing from their folders until they are applied"
REFUSING = "#!/bin/sh\necho no >&2; exit 1\n"


def hold(box, path, content):
    assert box.call("write_file", {"path": path, "content": content}, "--auto")["status"] == "ok"


@pytest.mark.parametrize("flags", [(), ("--checkpoint",)])
def test_a_held_hook_stops_a_later_commit_inside_and_not_on_the_host(box, flags):
    box.host(REPO)
    hold(box, HOOK, REFUSING)
    result = box.run("git commit -q --allow-empty -m two", "--auto", *flags)
    assert (result["exit_code"], result["stderr"]) == (1, "no\n") and UNSEEN not in notes(result)
    assert list(held(box)) == [HOOK]
    box.host(f"test ! -e {HOOK}; git commit -q --allow-empty -m two")


def test_a_running_call_gets_a_hook_that_another_installs(box):
    box.host(REPO)
    with Paused(box, "true", "git commit -q --allow-empty -m two", "--auto", "--mediate") as call:
        hold(box, HOOK, REFUSING)
        status, _, errors = call.resume()
        assert status == 1 and errors.startswith("no\n")


def test_a_new_hook_is_made_executable_run_and_removed_call_by_call(box):
    box.host(f"mkdir .husky; echo true >.husky/pre-commit; {REPO}; git add .; git commit -qm hooks")
    box.out("echo true >.husky/pre-push", "--auto")
    box.out("chmod +x .husky/pre-push", "--auto")
    box.out(".husky/pre-push", "--auto")
    assert "new executable file" in box.stile("held").stdout
    box.out("rm .husky/pre-push", "--auto")
    assert held(box) == {} and box.host("ls .husky") == "pre-commit\n"


@pytest.mark.parametrize("script", ["git switch -q --detach HEAD~1; git switch -q -", "git clean -fdq .husky"])
def test_a_git_that_misses_a_held_new_file_does_not_take_it_away(box, script):
    box.host(f"mkdir .husky; echo true >.husky/pre-commit; {REPO}; git add .; git commit -qm hooks")
    box.out("echo true >.husky/pre-push; git add -A; git commit -qm push; echo true >.husky/post-merge", "--auto")
    box.out(opaque(script), "--auto", "--mediate")
    assert list(held(box)) == [".husky/post-merge", ".husky/pre-push"]


def test_calls_that_miss_a_new_file_are_told_and_others_are_not(box):
    box.host(f"{REPO}; mkdir .vscode")
    path = ".vscode/launch.json"
    for script in f"echo '{{}}' >{path}", opaque("touch b; git add -A; git commit -qm two"):
        assert f"{UNSEEN}: {box.ws}/{path}." in notes(box.run(script, "--auto")), script
    for script in "cat missing", "touch c", "git log", f"cat {path}", f"git add {path}":
        assert UNSEEN not in notes(box.run(script, "--auto", "--mediate")), script
    assert box.stile("held", "apply", path).returncode == 0
    assert UNSEEN not in notes(box.run("git add -A", "--auto"))


@pytest.mark.skipif(WITHOUT_NAMESPACES, reason="every call has the mediator")
@pytest.mark.parametrize("script", ["tar xf ../ws/new.tar", "tar -C . -xf new.tar", "cp -a new/. .", "chmod -R a+x ."])
def test_a_command_that_writes_a_whole_tree_is_told_of_the_mediator(box, script):
    box.host("mkdir new; echo new >new/.envrc; echo old >.envrc; tar -C new -cf new.tar .envrc")
    result = box.run(script, "--auto")
    assert result["exit_code"] != 0 and "--mediate would hold" in notes(result)
    assert box.run(script, "--auto", "--mediate")["exit_code"] == 0 and ".envrc" in held(box)
    assert "--mediate" not in notes(box.run("tar cf x.tar missing; cp missing b", "--auto"))


def test_a_commit_from_a_subfolder_keeps_a_held_new_file_above_it(box):
    box.host(f"mkdir sub top; echo b >sub/b; {REPO}; git add .; git commit -qm sub")
    inner = ("--auto", "-C", box.ws / "sub")
    assert box.call("write_file", {"path": str(box.ws / "top/.envrc"), "content": "new\n"}, *inner, "--add-dir",
                    box.ws / "top")["status"] == "ok"
    box.host("echo new >top/.envrc; git add top; git commit -qm held; rm top/.envrc")
    result = box.run("echo c >>b; git commit -qam more", *inner, "--repo")
    assert (result["status"], result["exit_code"]) == ("ok", 0) and UNSEEN not in notes(result)
    assert box.host("git ls-tree -r --name-only HEAD top") == "top/.envrc\n"


MORE = "echo y >>a; git commit -qam more"
NEW = "mkdir -p app; echo new >app/.envrc; git add app; git commit -qm new"


@pytest.fixture(name="project")
def project_fixture(box):
    box.host(f"mkdir .husky; echo true >.husky/pre-commit; {REPO}; git add .; git commit -qm hooks")


def last_commit(box):
    return box.host("git show --format= --name-status")


@pytest.mark.parametrize("how", ["script", "folder gone", "hidden", "other policy"])
def test_a_git_that_misses_a_committed_new_file_does_not_commit_its_removal(box, project, how):
    path = {"hidden": ".husky/pre-push", "other policy": "own.yml"}.get(how, "app/.envrc")
    box.out(f"mkdir app; echo new >{path}; git add {path}; git commit -qm new", "--auto", "--protect", "own.yml")
    box.host("rmdir app" if how == "folder gone" else "touch .husky/token")
    box.out(opaque(MORE) if how == "script" else MORE, "--auto", *["--hide", ".husky/token"] * (how == "hidden"))
    assert last_commit(box) == "M\ta\n" and list(held(box)) == [path]


@pytest.mark.parametrize("bring", ["git switch -q side", "git merge -q side", "git cherry-pick side",
                                   "git checkout side app"])
@pytest.mark.parametrize("by_script", [False, True])
def test_nor_does_one_that_has_just_brought_it_in(box, project, bring, by_script):
    box.out(f"git switch -qc side; {NEW}", "--auto")
    box.out("git switch -q main", "--auto")
    assert held(box) == {}
    box.out(opaque(f"{bring}; {MORE}") if by_script else f"{bring}; {MORE}", "--auto", "--mediate")
    assert box.host("git ls-tree -r --name-only HEAD app") == "app/.envrc\n" and list(held(box)) == ["app/.envrc"]


@pytest.fixture(name="job")
def job_fixture(box, project, start):  # noqa: F811
    """A call in the session that has started, and commits when it is resumed."""
    start("--auto")
    with Paused(box, "true", MORE, *IN) as call:
        yield call


def test_nor_does_one_that_was_running_when_another_call_committed_it(box, job):
    box.out(NEW, *IN)
    assert job.resume()[0] == 0 and last_commit(box) == "M\ta\n"


def test_beside_such_a_call_git_keeps_a_held_edit_and_says_that_it_passes_it_over(box, job):
    box.out(NEW, *IN)
    assert "git passes over" in notes(box.run(f"echo more >>app/.envrc; {MORE}", *IN))
    box.out("git switch -q --detach HEAD~2; git switch -q main", *IN)
    assert "+more" in held(box)["app/.envrc"]["diff"]
    assert job.resume()[0] == 0
    assert "git passes over" not in notes(box.run("git commit -qam late", *IN))
    assert last_commit(box) == "M\tapp/.envrc\n"


@pytest.mark.skipif(WITHOUT_NAMESPACES, reason="a map needs no copy before a write")
def test_a_script_that_enters_a_protected_folder_then_commits_its_held_edits(box, project):
    box.out("echo 1 >.husky/pre-push; git add -A; git commit -qm push; echo 2 >>.husky/pre-push", "--auto")
    box.out(opaque("cd .husky; cd ..; git commit -qam more"), "--auto", "--mediate")
    assert last_commit(box) == "M\t.husky/pre-push\n"


@pytest.mark.parametrize("before, flags", [("true", ()), ("cd .husky; cd ..; touch .husky/own", ("--mediate",))])
def test_nor_does_a_call_of_another_stile(box, project, before, flags):
    after = f"until git log --format=%s | grep -qx new; do sleep .02; done; {MORE}"
    with Paused(box, before, after, "--auto", *flags) as call:
        box.out("echo new >.husky/pre-push; git add .husky/pre-push; git commit -qm new", "--auto")
        assert call.resume()[0] == 0
    assert last_commit(box) == "M\ta\n"


def test_nor_does_one_whose_folder_another_call_had_made(box, project):
    box.out(NEW, "--auto")
    box.host("rmdir app")
    waits = "git status >/dev/null; echo begun; read -r"
    with box.start("run", "--auto", "-c", f"touch b; {waits}", stdin=subprocess.PIPE) as first:
        assert first.stdout.readline() == "begun\n"
        with box.start("run", "--auto", "-c", f"{waits}; {MORE}", stdin=subprocess.PIPE) as second:
            assert second.stdout.readline() == "begun\n"
            first.communicate("\n", PATIENCE)
            second.communicate("\n", PATIENCE)
    assert last_commit(box) == "M\ta\n" and not (box.ws / "app").exists()


def test_a_new_file_can_be_added_again_after_the_user_has_reset_its_commit(box, project):
    box.out(NEW, "--auto")
    box.out(opaque("true"), "--auto")
    box.host("git reset -q HEAD~1")
    box.out("git add -A; git commit -qm again", "--auto")
    assert last_commit(box) == "A\tapp/.envrc\n"


def test_a_removal_is_committed_beside_a_call_that_misses_the_file(box, job):
    box.out(NEW, *IN)
    box.out(f"rm app/.envrc; {MORE}", *IN)
    assert last_commit(box) == "M\ta\nD\tapp/.envrc\n"


def test_a_script_whose_switch_leaves_a_held_file_behind_is_told(box, project):
    box.out(f"git switch -qc side; {NEW}", "--auto")
    assert "may lag behind the index: app/.envrc" in notes(box.run(opaque("git switch -q main"), "--auto"))


def test_git_is_kept_from_it_again_once_the_users_own_copy_has_gone(box, project, start):  # noqa: F811
    start("--auto")
    box.out(NEW, *IN)
    for change in "true", "echo new >app/.envrc", "rm app/.envrc":
        box.host(change)
        box.out(opaque(MORE), *IN)
        assert last_commit(box) == "M\ta\n"
