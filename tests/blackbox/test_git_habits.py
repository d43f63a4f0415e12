"""A user's own ways with git hold inside: rerere, global settings, hooks, and the advice in notes."""
import os
import re

import pytest

from guarded import GRANT, HOLD, RELEASE, REPO, TOOLS, Paused, held, notes, opaque, use_current_git
from harness import eventually, need

CONFLICT = f"""{REPO}; git config rerere.enabled true; git switch -qc side; echo side >a; git commit -qam side
    git switch -q main; echo main >a; git commit -qam main; git merge side || true"""
REFUSING = "mkdir ~/hooks; printf '#!/bin/sh\\nexit 1\\n' >~/hooks/pre-commit; chmod +x ~/hooks/pre-commit"
COMMIT = "git commit -q --allow-empty -m second"
SUBMODULE = f"{REPO}; git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib; {COMMIT}"
MODES = [("--auto",), ("--auto", "--checkpoint")]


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
    said = box.out("git config merge.ff; git config gc.autoDetach; git config alias.x; git check-attr diff a", "--auto")
    assert said == "false\nfalse\na: diff: unset\n"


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
    box.host(SUBMODULE)
    result = box.run("git submodule deinit lib", "--auto")
    assert (result["exit_code"], result["notes"]) == (0, [])


@pytest.mark.parametrize("flags", MODES)
@pytest.mark.parametrize("away, back", [
    ("git submodule -q deinit lib", "true"),
    ("git switch -q --detach HEAD~; rm -rf lib", "git switch -q main"),
])
def test_a_submodule_is_initialised_again(box, flags, away, back):
    box.host(f"{SUBMODULE}; {away}")
    result = box.run(f"{back} && git submodule -q update --init && (cd lib; {COMMIT})", *flags)
    assert (result["status"], result["exit_code"], result["notes"]) == ("ok", 0, []), result
    assert box.host("git status -s; cd lib; git status -s; cat a; git log -1 --format=%s") == " M lib\none\nsecond\n"


def test_the_links_of_a_submodules_index_are_checked_in_its_new_tree(box):
    box.host(f"""{SUBMODULE}; git -C lib update-index --add --cacheinfo 160000,$(git rev-parse HEAD),build/inner
        git submodule -q deinit -f lib; mkdir -p lib/build/inner""")
    box.out(opaque("""echo 'gitdir: ../.git/modules/lib' >lib/.git; cd lib/build/inner; git init -q
        git config core.fsmonitor planted"""), "--auto")
    assert "planted" not in (box.ws / "lib/build/inner/.git/config").read_text()


@pytest.mark.parametrize("flags", [*MODES, ("--auto", "--checkpoint", "--mediate")])
def test_repositories_of_calls_and_builds_can_be_removed(box, flags):
    box.host(f"""mkdir .vscode; echo '{{}}' >.vscode/settings.json; {REPO}; git add .; {COMMIT}
        git clone -q . build/_deps/lib-src""")
    box.out("git clone -q . copy", "--auto")
    result = box.run("rm -rf build copy", *flags)
    assert (result["status"], result["exit_code"]) == ("ok", 0), result
    assert box.host("ls") == "a\n"


def test_a_clone_that_a_call_made_can_be_removed_under_the_mediator_and_the_users_cannot(box):
    box.host(f"mkdir .vscode; echo '{{}}' >.vscode/settings.json; {REPO}; git add .; {COMMIT}")
    box.out("git clone -q . copy; git clone -q . again", "--auto")
    box.out("rm -rf copy", "--auto", "--mediate")
    assert not (box.ws / "copy").exists() and held(box) == {}
    box.out("git clone -q . outer", "--auto")
    box.host("git init -q outer/inner")
    box.run("rm -rf outer", "--auto", "--mediate")
    assert (box.ws / "outer/inner/.git/config").exists()
    box.host("rm -rf again; git clone -q . again; echo mine >again/.vscode/settings.json")
    box.run("rm -rf again", "--auto", "--mediate")
    assert (box.ws / "again/.vscode/settings.json").read_text() == "mine\n"


@pytest.mark.parametrize("inside, flags", [
    ("git init -q --separate-git-dir ~/inner copy/inner", ()),
    ("mkdir copy/inner; touch copy/inner/a.key", ("--protect", "*.key"))])
def test_a_clone_that_a_call_made_stays_protected_with_a_work_tree_in_it_or_under_a_glob(box, inside, flags):
    box.host(REPO)
    box.out("git clone -q . copy", "--auto")
    before = box.host(f"{inside}; ls -A copy/inner")
    box.run("rm -rf copy", "--auto", "--mediate", *flags)
    assert box.host("ls -A copy/inner") == before != ""


def test_a_repository_that_was_to_be_removed_keeps_nothing_planted(box):
    box.host(f"{REPO}; git clone -q . build/lib")
    box.run("false && rm -rf build; " + opaque("install /bin/false build/lib/.git/hooks/pre-commit"), *MODES[1])
    box.host(f"cd build/lib; {COMMIT}")


@pytest.mark.parametrize("removal, first, name", [
    ("rm -rf build", "true", "build/lib/.git/hooks/pre-commit"),
    ("rm -rf build", "rm -rf build; git clone -q . build/lib", "build/lib/.git/hooks/pre-commit"),
    ("git submodule deinit lib", "true", "lib/.envrc")])
def test_the_mediator_lets_only_removals_pass_in_a_tree_that_was_to_be_removed(box, removal, first, name):
    box.host(f"{SUBMODULE}; git clone -q . build/lib")
    plant = opaque(f"{first}; install /bin/false {name}; touch ran")
    box.run(f"false && {removal}; {plant}", *MODES[1], "--mediate", *GRANT)
    assert (box.ws / "ran").exists() and not (box.ws / name).exists()


def test_the_users_own_nested_repository_stays_with_a_note(box):
    box.host(f"{REPO}; git clone -q . mine")
    result = box.run("rm -rf mine", *MODES[1])
    assert result["exit_code"] == 1 and "Remove it outside stile" in notes(result)
    assert box.host("git -C mine log --format=%s") == "first\n"


@pytest.mark.parametrize("flags", MODES)
def test_a_new_jj_repository_works_or_fails_the_call(box, flags):
    use_current_git(box)
    need(os.path.exists(f"{TOOLS}/jj"), "jj, from scripts/setup-tools")
    box.host(REPO)
    box.out("jj git init --colocate", *flags)
    assert "first" in box.host("jj log; rm -rf .jj .git")
    result = box.run("jj git init --no-colocate", *flags)
    assert result["status"] == "failed" and "--colocate" in result["reason"], result


def test_a_submodules_git_folder_is_not_given_a_tree_that_its_settings_do_not_name(box):
    box.host(f"{SUBMODULE}; rm -r lib")
    box.run(opaque("mkdir other; echo 'gitdir: ../.git/modules/lib' >other/.git"), "--auto")
    assert (box.ws / "other").exists() and not (box.ws / "other/.git").exists()


def test_the_lists_for_a_plain_file_server_land(box):
    lists = "cat .git/info/refs; sort .git/objects/info/packs"
    box.host(f"{REPO}; git repack -qdn")
    result = box.run(f"{COMMIT}; git tag -am one v1; git update-server-info", "--auto")
    assert (result["status"], result["exit_code"], result["notes"]) == ("ok", 0, [])
    landed = box.host(lists)
    assert "refs/tags/v1^{}" in landed and "P pack-" in landed
    assert landed == box.host(f"git update-server-info --force; {lists}")


@pytest.mark.parametrize("script", [
    "git reset -q --hard HEAD~; git update-server-info",
    "printf '%s\\trefs/replace/%s\\n' $(git rev-parse HEAD HEAD~) >.git/info/refs",
], ids=["refused", "replacement"])
def test_a_list_of_refs_that_would_mislead_does_not_land(box, script):
    before = box.host(f"{REPO}; {COMMIT}; git update-server-info; cat .git/info/refs")
    assert box.run(opaque(f"{HOLD}; {script}; {RELEASE}"), "--auto")["notes"]
    assert box.host("cat .git/info/refs") == before


def test_what_a_glob_protects_stays_if_the_user_puts_it_in_a_clone_that_is_to_be_removed(box):
    box.host(REPO)
    box.out("git clone -q . copy", "--auto")
    script = "touch up; until test -e go; do sleep 0.02; done; rm -rf copy"
    with box.start("run", "--auto", "--mediate", "--protect", "*.key", "-c", script) as call:
        eventually((box.ws / "up").exists, "the call")
        box.host("echo mine >copy/a.key; touch go")
        call.communicate()
    assert (box.ws / "copy/a.key").read_text() == "mine\n"
