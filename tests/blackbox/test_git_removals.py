"""git removes a protected file and brings it back within one call, as it does unconfined."""
import pytest

from guarded import GRANT, Paused, held, use_current_git
from harness import eventually

PROJECT = """git init -q; echo one >a; git add a; git commit -qm first; git branch bare
    mkdir app .vscode .husky; echo 1 | tee .husky/pre-push .envrc app/.envrc .vscode/tasks.json >app/b
    git add -A; git commit -qm second
    git switch -q bare; echo two >c; git add c; git commit -qm third; git switch -q main"""
SHOW = "git status -s; git log --format=%s; find . -name .git -prune -o -printf '%p %y\\n' | sort"
SCRIPTS = [
    "git switch -q bare",
    "git switch -q bare; git switch -q main",
    "git switch -q bare; touch d; git add -A; git commit -qm more",
    "git rebase -q bare",
    "git reset -q --hard bare; git reset -q --hard ORIG_HEAD",
    "rm .envrc; git restore .envrc",
    "rm -r .vscode/tasks.json .husky; git reset -q --hard",
]


@pytest.mark.parametrize("git", ["system", "current"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_the_call_and_the_host_see_what_they_would_unconfined(box, git, script):
    if git == "current":
        use_current_git(box)
    box.host(PROJECT)
    expected = box.host(f"cp -a . ../twin; cd ../twin; {script}; {SHOW}")
    result = box.run(f"set -e; {script}; {SHOW}", *GRANT, "--mediate")
    assert (result["stdout"], result["stderr"], result["notes"]) == (expected, "", [])
    assert box.host(SHOW) == expected and not held(box)


def test_the_user_can_switch_back_while_the_job_runs(box):
    box.host(PROJECT)
    with Paused(box, "git switch -q bare", "cat app/.envrc .envrc >seen", *GRANT, "--mediate") as call:
        assert box.host("git status -s -- .envrc app .vscode; git switch -q main") == ""
        call.resume()
    assert (box.ws / "seen").read_text() == "1\n1\n" and not held(box)


def test_a_removal_that_only_the_calls_commit_has_stays_held(box):
    box.host(PROJECT)
    box.out("git rm -q .envrc; git commit -qm gone; touch d e f g h", *GRANT, "--mediate")
    assert list(held(box)) == [".envrc"] and (box.ws / ".envrc").exists()


def test_an_edit_that_was_applied_meanwhile_is_not_said_to_be_held(box):
    box.host("echo 1 >.envrc")
    with Paused(box, "echo 2 >>.envrc", ":", "--auto", "--mediate") as call:
        eventually(lambda: held(box))
        assert box.stile("held", "apply", ".envrc").returncode == 0
        box.host("echo 3 >>.envrc")
        assert call.resume() == (0, "", "")


def test_the_folders_above_go_too_but_not_from_under_the_shell_and_never_a_root(box):
    box.host(f"{PROJECT}; mkdir -p x/y; touch x/y/.envrc; git add x; git commit -qm deep")
    box.out("cd x; git switch -q bare; touch file; rm file", *GRANT, "--mediate", "--add-dir", box.ws / "app")
    assert box.host("ls") == "a\napp\nc\n"


def test_a_removal_does_not_take_what_the_user_has_just_saved(box):
    box.host(f"{PROJECT}; git switch -qc more; echo 1 >.husky/new; git add .; git commit -qm new; git switch -q main")
    # While the call keeps writing there, its copy does not follow the host.
    after = "until [ -e go ]; do : >>.husky/pre-push; touch up; done; rm .husky/new"
    with Paused(box, "git switch -q more", after, *GRANT, "--mediate") as call:
        call.process.stdin.write("\n")
        call.process.stdin.flush()
        eventually((box.ws / "up").exists)
        box.host("echo mine >>.husky/new; touch go")
        call.wait()
    assert (box.ws / ".husky/new").read_text() == "1\nmine\n"
