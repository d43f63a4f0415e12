"""A held file that the host lacks is seen by later calls where it can be, and a note says so where it cannot."""
import pytest

from guarded import REPO, Paused, held, notes, opaque
from harness import WITHOUT_NAMESPACES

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
