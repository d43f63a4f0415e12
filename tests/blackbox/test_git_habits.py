"""A user's own ways with git hold inside: rerere, global settings, hooks, and the advice in notes."""
import re

import pytest

from guarded import GRANT, HOLD, RELEASE, REPO, Paused, notes, opaque

CONFLICT = f"""{REPO}; git config rerere.enabled true; git switch -qc side; echo side >a; git commit -qam side
    git switch -q main; echo main >a; git commit -qam main; git merge side || true"""
REFUSING = "mkdir ~/hooks; printf '#!/bin/sh\\nexit 1\\n' >~/hooks/pre-commit; chmod +x ~/hooks/pre-commit"
COMMIT = "git commit -q --allow-empty -m second"


def advice(text):
    return re.search("To bring it in: `(.*)`", text)[1]


def test_a_call_concludes_a_conflict_that_rerere_knows_of(box):
    box.host(f"{CONFLICT}; echo both >a")
    result = box.run("git commit -qam merged", "--auto")
    assert (result["status"], result["exit_code"]) == ("ok", 0) and "rerere" in notes(result)
    assert box.host("git log -1 --format=%s; git rerere status; find .git -name 'postimage*'") == "merged\n"


def test_the_users_resolution_is_replayed(box):
    box.host(f"{CONFLICT}; echo both >a; git commit -qam merged; git reset -q --hard HEAD~")
    result = box.run("git merge side; sleep .3; cat a", "--auto")
    assert result["stdout"].endswith("both\n") and result["notes"] == []
    box.out("git commit -qam again", "--auto")


@pytest.mark.parametrize("script", [
    "echo 3 >a; git commit -qa --amend -m other", "git reset -q --hard HEAD~",
    "git switch -q side; git reset -q --hard HEAD~", "git tag -f v1 HEAD~",
])
def test_the_advice_after_a_refused_rewrite_gives_what_the_call_left(box, script):
    state = "git symbolic-ref HEAD; git rev-parse main side v1; git status -s"
    box.host(f"{REPO}; echo two >a; git commit -qam second; git branch side; git tag v1")
    result = box.run(opaque(f"{HOLD}; {{ {script}; }} >&2; {state}; {RELEASE}"), "--auto")
    assert result["status"] == "failed" and "replaces your value" in notes(result)
    assert box.host(f"{advice(notes(result))}; {state}") == result["stdout"]


def test_the_advice_merges_both_sides_git_notes(box):
    box.host(REPO)
    with Paused(box, f"{HOLD}; git notes add -m inside", RELEASE, *GRANT) as call:
        box.host("git notes add -m outside")
        box.host(advice(call.resume()[2]))
    assert box.host("git notes show").split() == ["outside", "inside"]


def test_global_preferences_and_attributes_hold(box):
    box.host(f"""{REPO}; git config --global merge.ff false; git config --global alias.x '!secret'
        mkdir -p ~/.config/git; echo 'a -diff' >~/.config/git/attributes""")
    shown = box.out("git config merge.ff; git config gc.autoDetach; git config alias.x; git check-attr diff a", "--auto")
    assert shown == "false\nfalse\na: diff: unset\n"


def test_global_hooks_run(box):
    box.host(f"{REPO}; {REFUSING}; git config --global core.hooksPath '~/hooks'")
    result = box.run(f"{COMMIT} || test -w ~/hooks/pre-commit", "--auto")
    assert result["exit_code"] == 1 and "skips" not in notes(result)


@pytest.mark.parametrize("setup", ["git config core.hooksPath ~/hooks", "ln -s ~/hooks/pre-commit .git/hooks"])
def test_other_hooks_outside_the_view_get_a_note(box, setup):
    box.host(f"{REPO}; {REFUSING}; {setup}")
    assert f"--read {box.home}/hooks" in notes(box.run(COMMIT, "--auto"))
    assert box.run(opaque("true"), "--auto")["notes"] == []
    result = box.run(COMMIT, "--auto", "--read", box.home / "hooks")
    assert (result["exit_code"], result["notes"]) == (1, [])


def test_a_new_repository_beneath_unchanged_folders_loses_its_hooks(box):
    box.host(f"{REPO}; mkdir -p x/y/r")
    box.out(opaque("cd x/y/r; git init -q; install /bin/false .git/hooks/pre-commit"), "--auto")
    assert not (box.ws / "x/y/r/.git/hooks/pre-commit").exists()


def test_no_grant_is_advised_for_a_setting_that_never_lands(box):
    box.host(REPO)
    said = notes(box.run(opaque("git config core.hooksPath h; echo x >.git/lint-staged_unstaged.patch"), "--auto"))
    assert "core.hookspath" in said and "--grant" not in said and "lint-staged" not in said


def test_deinit_earns_no_note(box):
    box.host(f"{REPO}; git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib; {COMMIT}")
    result = box.run("git submodule deinit lib", "--auto")
    assert (result["exit_code"], result["notes"]) == (0, [])
