"""`git config --global` reads and writes inside as it does outside."""
import random

import pytest

from guarded import notes, opaque
from mcp_client import Mcp

ENSURE_IDENTITY = "git config --global user.email || git config --global user.email made-up@example.invalid"
WHO = "git var GIT_AUTHOR_IDENT | cut -d'>' -f1"


@pytest.mark.parametrize("flags", [(), ("--auto",)], ids=["read-only", "writable"])
@pytest.mark.parametrize("words", ["user.email", "--get-regexp '^user\\.'", "--get-all safe.directory", "alias.l"])
def test_it_reads_the_users_settings(box, words, flags):
    box.host("""git config --global alias.l 'log --format="%s # %h"'; git config --global --add safe.directory /a
        git config --global --add safe.directory /b""")
    assert box.out(f"git config --global {words}", *flags) == box.host(f"git config --global {words}")


def test_a_script_that_makes_up_a_missing_identity_finds_the_users(box):
    assert box.out(f"({ENSURE_IDENTITY}) >/dev/null; {WHO}", "--auto") == "Fake Dev <dev@example.invalid\n"


def test_it_shows_no_secret(box):
    box.host("""git config --global github.token fake-one
        git config --global http.extraHeader 'Authorization: fake-two'
        git config --global url.https://u:fake-three@a.test/.insteadOf https://b.test/""")
    shown = box.out("cat ~/.gitconfig", "--auto")
    assert "Fake Dev" in shown and "fake-" not in shown


def test_a_conditional_identity_still_wins(box):
    box.host(f"""git init -q; git config -f ~/work user.email work@example.invalid
        git config --global includeIf.gitdir:{box.ws}/.path '~/work'""")
    script = f"git config --global user.email; {WHO}"
    assert box.out(script, "--auto") == box.host(script) == "dev@example.invalid\nFake Dev <work@example.invalid\n"


def test_a_name_that_an_included_file_sets_again_can_be_set(box):
    box.host("git config -f ~/local user.name Local; git config --global include.path '~/local'")
    assert box.out("git config user.name; git config --global user.name Own && git config user.name",
                   "--auto") == "Local\nOwn\n"


def test_it_follows_the_host_and_keeps_what_commands_set(box):
    box.out("git config --global user.name Own; git config --global user.nick own; git config --global a.b c", "--auto")
    box.host("git config --global user.email new@example.invalid; git config --global --unset init.defaultBranch")
    look = "git config -l --global | sort"
    assert box.out(look) == "a.b=c\nuser.email=new@example.invalid\nuser.name=Own\nuser.nick=own\n"
    box.out("git config --global user.name Again", "--auto")
    assert box.out(look, "--hide", box.home / ".gitconfig") == "a.b=c\nuser.name=Again\nuser.nick=own\n"
    assert "Own" not in (box.home / ".gitconfig").read_text()


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_changes_on_both_sides_gives_the_commands_value_or_else_the_hosts(box, seed):
    choices, host, own = random.Random(seed), {}, {}
    names = ["user.name", "user.email", "pretty.a", "pretty.b", "trailer.a]b.key"]
    box.host("rm ~/.gitconfig")
    with Mcp(box, "--auto") as mcp:
        for step in range(12):
            name, is_own = choices.choice(names), choices.random() < 0.3
            (own if is_own else host)[name] = f"v {step};"
            (mcp.out if is_own else box.host)(f"git config --global '{name}' 'v {step};'")
            assert sorted(mcp.out("git config --global -l").splitlines()) == sorted(
                f"{name}={value}" for name, value in {**host, **own}.items())


@pytest.mark.parametrize("own", ["printf '[a]\\nb = c' >~/.gitconfig", "printf '[a] b = c\\n' >>~/.gitconfig"])
def test_a_file_that_a_command_wrote_is_kept(box, own):
    box.out(own, "--auto")
    box.host("git config --global user.name New")
    assert box.out("git config --global a.b; git config --global user.name", "--auto") == "c\nNew\n"


def test_a_link_among_the_commands_settings_is_not_followed(box):
    canary = box.top / "canary"
    canary.write_text("[fake]\nsecret = 1\n")
    box.out(f"ln -sf {canary} ~/.gitconfig-of-commands; git config --global a.b c", "--auto")
    assert box.out("git config user.name; ! git config fake.secret", "--auto") == "Fake Dev\n"
    assert canary.read_text() == "[fake]\nsecret = 1\n"


@pytest.mark.parametrize("script", [
    "cp ~/.gitconfig saved; git config --global user.name Bot; mv saved ~/.gitconfig",
    "sed -i s/main/main/ ~/.gitconfig",
    'old=$(git config --global user.name); git config --global user.name Bot; git config --global user.name "$old"'])
def test_a_script_that_restores_it_pins_nothing(box, script):
    box.out(script, "--auto")
    box.host("git config --global user.name New")
    assert box.out("git config --global user.name; git config user.name") == "New\nNew\n"


def test_a_commands_value_stays_before_a_conditional_one(box):
    box.host(f"""git init -q; git config -f ~/work user.email work@example.invalid
        git config --global includeIf.gitdir:{box.ws}/.path '~/work'""")
    box.out("git config --global user.email own@example.invalid", "--auto")
    assert box.out("git config --global user.email; git config user.email").split() == [
        "own@example.invalid", "work@example.invalid"]


def test_calls_at_the_same_time_keep_each_others_settings(box):
    with box.start("run", "--auto", "-c", "git config --global a.one 1; echo set; read", stdin=-1) as first:
        assert first.stdout.readline() == "set\n"
        box.out("git config --global a.two 2", "--auto")
        first.communicate("\n")
    assert box.out("git config a.one; git config a.two") == "1\n2\n"


def test_a_call_that_may_not_write_keeps_nothing(box):
    box.out("git config --global a.one 1", "--auto")
    box.out(opaque("git config --global a.two 2"), "--safe")
    assert box.out("git config --global --get-regexp '^a'") == "a.one 1\n"


@pytest.mark.parametrize("script, why", [("echo '[a' >>~/.gitconfig", "git could not read it"),
                                         ("seq -f '[a]b=%g' 99999 >>~/.gitconfig", "File too large")])
def test_a_note_tells_of_settings_that_cannot_be_kept(box, script, why):
    assert f"was not kept: {why}" in notes(box.run(script, "--auto"))
    assert box.out("git config --global user.name") == "Fake Dev\n"


def test_the_settings_that_an_older_version_kept_hold(box):
    box.out(opaque("true"), "--auto")
    [home] = box.state.glob("*/home")
    box.host(f"rm {home}/.gitconfig*")
    (home / ".gitconfig").write_text("[user]\n\tname = Old\n")
    assert box.out("git config user.name; git config --global a.b c", "--auto") == "Old\n"
    assert box.out("git config --global user.name; git config --global user.email") == "Old\ndev@example.invalid\n"


def test_a_stile_with_another_policy_neither_gets_nor_changes_a_running_ones(box):
    script = f"echo ready; read; grep -rs Fake ~ /run/stile-settings; {WHO}"
    box.host("mkdir -p ../x/git; cd ../x/git; git config -f config user.name A; git config -f config user.email a@b")
    with box.start("run", "--auto", "--hide", box.home / ".gitconfig", "-c", script, stdin=-1,
                   env={"XDG_CONFIG_HOME": str(box.top / "x")}) as first:
        assert first.stdout.readline() == "ready\n"
        assert box.out(f"git config --global a.b c; {WHO}", "--auto") == "Fake Dev <dev@example.invalid\n"
        assert first.communicate("\n")[0] == "A <a@b\n"


@pytest.mark.parametrize("change", ["rm ~/.gitconfig", "sed -i s/main/main/ ~/.gitconfig"])
def test_another_call_can_set_it_after_one_has_removed_the_link(box, change):
    with box.start("run", "--auto", "-c", "echo ready; read; git config --global a.b c", stdin=-1) as other:
        assert other.stdout.readline() == "ready\n"
        box.out(change, "--auto")
        assert "error" not in other.communicate("\n")[1] and other.returncode == 0


def test_calls_that_end_together_lose_nothing(box):
    runs = [box.start("run", "--auto", "-c", f"git config --global a.k{i} 1; echo set; read", stdin=-1)
            for i in range(16)]
    assert [run.stdout.readline() for run in runs] == ["set\n"] * 16
    for run in runs:
        run.stdin.write("\n")
        run.stdin.flush()
    for run in runs:
        run.communicate()
    assert box.out("git config --global --get-regexp '^a' | wc -l") == "16\n"


def test_a_file_that_a_running_call_put_in_its_place_stays_that_calls(box):
    script = "git config --global a.b 0; sed -i s/0/1/ ~/.gitconfig; sleep 0.02; echo ready; read; git config a.b"
    with box.start("run", "--auto", "-c", script, stdin=-1) as first:
        assert first.stdout.readline() == "ready\n"
        box.out(opaque("true"), "--auto")
        assert first.communicate("\n")[0] == "1\n"


@pytest.mark.parametrize("script", [
    "g a.b 1; g include.path ~/more; git config -f ~/more a.b 2 ::: g a.b 3",
    "g --add user.name B; g --add user.name C", "g a.b 1 ::: rm ~/.gitconfig",
    "g a.b 1; g --add a.b 2 ::: g --add a.b 1", "g a.b 1; g --add a.b 2 ::: g --replace-all a.b 2; g --add a.b 1",
    "g user.name Bot; g --add user.name 'Fake Dev'"])
def test_the_next_call_finds_what_the_last_one_left(box, script):
    look = "git config a.b; git config user.name; git config --get-all user.name | grep -c B; true"
    for part in script.split(":::"):
        left = box.out(f'g() {{ git config --global "$@"; }}; {part}; {look}', "--auto")
    assert box.out(look, "--auto") == left


@pytest.mark.parametrize("keys", [2000, 9000])
def test_no_stored_file_locks_later_calls_out(box, keys):
    box.out(f"(echo '[a \"{'x' * 1000}\"]'; yes k | head -{keys}) >~/.gitconfig-of-commands", "--auto")
    assert box.out("git config user.name; rm ~/.gitconfig-of-commands", "--auto") == "Fake Dev\n"
