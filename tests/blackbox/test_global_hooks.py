"""A global git hook gets the switches that it reads, and a note names what it does not get."""
import pytest

from guarded import REPO, notes, opaque, use_current_git
from harness import in_mount_namespace
from mcp_client import Mcp

COMMIT = "git commit -q --allow-empty -m second"
WARNING = "may pass what it would stop"


def install(box, script, name="pre-commit"):
    hook = box.home / "hooks" / name
    hook.parent.mkdir(parents=True, exist_ok=True)
    hook.write_text(f"#!/bin/sh\n{script}\n")
    hook.chmod(0o755)
    box.host("git config --global core.hooksPath '~/hooks'")


@pytest.fixture(autouse=True)
def project(box):
    box.host(REPO)


@pytest.mark.parametrize("name, value", [("hooks.noMain", "true"), ("hooks.maxSize", "5M"), ("lint.main.on", "Yes")])
def test_a_switch_or_number_stops_the_commit_as_it_does_outside(box, name, value):
    install(box, f'[ "$(git config {name})" != {value} ]')
    box.host(f"git config --global {name} {value}; git config --global hooks.other true; ! {COMMIT}")
    result = box.run(COMMIT, "--auto")
    assert (result["exit_code"], result["notes"]) == (1, [])
    assert "other" not in box.out("git config -l")


@pytest.mark.parametrize("name, value, named", [
    ("hooks.banned", "fake-diary", "hooks.banned"), ("hooks.pin", "12345678", "hooks.pin"),
    (f"hooks.ghp_{'a1B2' * 9}.on", "true", "hooks.*.on"),
    ("hooks.https://me:fake-diary@corp.test.on", "true", "hooks.*.on")])
def test_any_other_value_stays_outside_and_is_named(box, name, value, named):
    install(box, f"! git config {name}")
    box.host(f"git config --global {name} {value}")
    result = box.run(f"{COMMIT}; git config -l", "--auto")
    assert f"names the setting {named}," in notes(result) and "hooks." not in result["stdout"]
    assert "fake-diary" not in notes(result)


def test_the_settings_of_an_add_on_count(box):
    install(box, "git scan; git diff --quiet")
    box.host("""mkdir ~/bin; echo true >~/bin/git-scan; chmod +x ~/bin/git-scan
        git config --global scan.patterns fake-diary; git config --global diff.tool meld""")
    box.env["PATH"] += f":{box.home}/bin"
    told = notes(box.run(COMMIT, "--auto"))
    assert "scan.patterns" in told and "diff.tool" not in told


@pytest.mark.parametrize("written", ["~/banned", '"$HOME/banned"', "${HOME}/banned", '"$HOME"/banned', "{home}/banned"])
def test_a_file_in_home_is_named_with_the_flag_that_shows_it(box, written):
    install(box, "for one in ~/hooks/pre-commit.d/*; do $one || exit; done")
    install(box, f"! test -s {written.replace('{home}', str(box.home))}", "pre-commit.d/words")
    (box.home / "banned").write_text("word\n")
    assert f"names {box.home}/banned," in notes(box.run(COMMIT, "--auto"))
    result = box.run(COMMIT, "--auto", "--read", box.home / "banned")
    assert (result["exit_code"], result["notes"]) == (1, [])


def test_no_note_comes_for_what_bears_on_nothing(box):
    install(box, "# ~/banned\ncat ~/missing ~/.gitconfig; git config my-hooks.bannedWords; true")
    install(box, "cat ~/banned", "post-merge")
    box.host("touch ~/banned; git config --global hooks.banned word")
    assert box.run(COMMIT, "--auto")["notes"] == []


def test_the_note_comes_only_where_the_hook_runs(box):
    install(box, "git config hooks.commits; true")
    install(box, "git config hooks.pushes; true", "pre-push")
    box.host("git config --global hooks.commits a; git config --global hooks.pushes b; touch new")
    for script, expected in (("git status", []), ("git add new", []), (opaque("true"), []), (COMMIT, ["commits"]),
                             (f"{COMMIT} --no-verify", []), (f"{COMMIT} --no-verify; {COMMIT}", ["commits"]),
                             (opaque(COMMIT), ["commits"]), ("git push -q . HEAD:refs/heads/b", ["pushes"])):
        told = notes(box.run(script, "--auto"))
        assert [name for name in ("commits", "pushes") if f"hooks.{name}" in told] == expected, script


def test_a_session_follows_a_hook_that_the_user_edits(box):
    install(box, "true")
    box.host("git config --global hooks.stop true")
    with Mcp(box, "--auto") as mcp:
        for _ in range(2):
            mcp.out(COMMIT)
        (box.home / "hooks/pre-commit").write_text("#!/bin/sh\n! git config hooks.stop\n")
        assert mcp.call("terminal", command=COMMIT)["exit_code"] == 1


def test_a_hook_that_a_command_wrote_learns_nothing(box):
    box.host(f"""git config --global hooks.stop true; git config --global hooks.word a; mkdir hooks
        echo 'git config hooks.stop; git config hooks.word; true' >hooks/pre-commit; chmod +x hooks/*
        git config --global core.hooksPath {box.ws}/hooks""")
    result = box.run(f"{COMMIT} 2>&1", "--auto")
    assert result["stdout"] == "" and WARNING not in notes(result)


@pytest.mark.parametrize("written", ["~/.config/a/words", '"${XDG_CONFIG_HOME:-$HOME/.config}/a/words"'])
def test_of_a_file_among_credentials_only_that_much_is_told(box, written):
    install(box, f"! test -s {written}")
    box.host("mkdir -p ~/.config/a; echo word >~/.config/a/words")
    told = notes(box.run(COMMIT, "--auto"))
    assert "where credentials may be kept" in told and "--read" not in told and "words" not in told


@pytest.mark.parametrize("script", ["! git config --get-regexp '^hooks\\.'", 'key=stop; ! git config "hooks.$key"',
                                    "! git config --global hooks.stop"])
def test_other_ways_to_read_a_switch_stop_the_commit(box, script):
    install(box, script)
    box.host("git config --global hooks.stop true")
    assert box.run(COMMIT, "--auto")["exit_code"] == 1


def test_a_hook_that_the_settings_define_runs(box):
    use_current_git(box)
    box.host(f"git config --global hook.a.event pre-commit; git config --global hook.a.command false; ! {COMMIT}")
    assert box.run(COMMIT, "--auto")["exit_code"] == 1
    box.host("git config --global hook.a.enabled false")
    box.out(COMMIT, "--auto")


@pytest.mark.parametrize("settings", [
    "git config --global hooks.max 5; git config --global --add hooks.max none",
    "git config -f ~/more hooks.max 5; git config --global includeIf.onbranch:main.path '~/more'"])
def test_a_value_that_may_not_be_the_one_that_holds_is_not_copied(box, settings):
    install(box, "git config hooks.max; true")
    box.host(settings)
    result = box.run(f"{COMMIT} 2>&1", "--auto")
    assert result["stdout"] == "" and "hooks.max" in notes(result)


def test_a_key_without_a_section_is_passed_over(box):
    install(box, "exit 0")
    box.host("echo 'exit = 1' >more; git config --global include.path $PWD/more")
    alone = in_mount_namespace("if [ -f /etc/gitconfig ]; then mount --bind /dev/null /etc/gitconfig; fi")
    box.out(COMMIT, "--auto", wrapper=alone)
