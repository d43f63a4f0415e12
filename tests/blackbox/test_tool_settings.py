"""The user's settings for linters and formatters hold inside, or a note names the file that did not."""
import shutil

import pytest

from guarded import notes
from harness import need

CHECK = "shellcheck -f gcc s.sh || true"
STRICT = "enable=require-variable-braces"


@pytest.fixture(name="script", autouse=True)
def script_fixture(box):
    need(shutil.which("shellcheck"), "shellcheck")
    (box.ws / "s.sh").write_text('#!/bin/sh\na=1\necho "$a"\n')


@pytest.mark.parametrize("place", [".shellcheckrc", ".config/shellcheckrc", "xdg/shellcheckrc"])
def test_a_linter_obeys_the_users_settings(box, place):
    if place.startswith("xdg"):
        box.env["XDG_CONFIG_HOME"] = f"{box.home}/xdg"
    box.host(f"cd; mkdir -p .config xdg dotfiles; echo {STRICT} >dotfiles/rc; ln -s ~/dotfiles/rc {place}")
    assert "SC2250" in box.host(CHECK) and box.out(CHECK, "--auto") == box.host(CHECK)
    assert "dotfiles/rc" in box.stile("doctor").stdout
    box.host(f"rm ~/{place}")
    assert box.out(CHECK, "--auto") == ""


def test_settings_with_a_login_are_not_copied(box):
    box.host("echo 'inherit_from: https://me:fake-login@corp.test/a' >~/.rubocop.yml")
    assert box.out("grep -Rs fake-login ~ /etc/stile; true") == ""


@pytest.mark.parametrize("target", ["~/diary", "$STATE/home/own"])
def test_a_link_that_a_call_could_have_made_is_not_followed(box, target):
    box.host("cd; mkdir dotfiles; echo fake-diary >diary; ln -s dotfiles/rc .editorconfig")
    flags = ("--auto", "-C", box.home / "dotfiles")
    box.out("echo fake-diary >~/own", *flags)
    state = next(box.home.glob(".local/state/stile/dotfiles-*"))
    box.out(f"ln -s {target.replace('$STATE', str(state))} rc", *flags)
    assert box.host("cat ~/.editorconfig") == "fake-diary\n"
    assert box.out("grep -Rs fake-diary ~ /etc/stile; true") == ""


def test_settings_in_the_state_folder_are_not_read(box):
    box.out("echo fake-own >~/own", "--auto")
    (box.home / ".editorconfig").symlink_to(next(box.state.glob("*/home/own")))
    assert box.out("grep -Rs fake-own /etc/stile; true") == ""


def test_a_shared_file_above_counts_only_with_a_section_for_the_tool(box):
    box.host("mkdir sub; printf '[project]\\ndependencies = [\"pytest\"]\\n' >pyproject.toml")
    flags = ("--auto", "-C", box.ws / "sub")
    assert not notes(box.run("python3 -m pytest --version", *flags))
    box.host("echo '[tool.pytest.ini_options]' >>pyproject.toml")
    assert "pyproject.toml" in notes(box.run("python3 -m pytest --version", *flags))
    assert not notes(box.run("mkdir pytest", *flags))


def test_settings_above_the_workspace_get_a_note(box):
    box.host(f"echo {STRICT} >.shellcheckrc; mkdir sub; mv s.sh sub")
    flags = ("--auto", "-C", box.ws / "sub")
    assert f"ran without {box.ws}/.shellcheckrc" in notes(box.run(CHECK, *flags))
    assert not notes(box.run("sh s.sh", *flags))
    shown = box.run(CHECK, *flags, "--read", box.ws / ".shellcheckrc")
    assert "SC2250" in shown["stdout"] and not notes(shown)
    box.host("touch sub/.shellcheckrc")
    assert not notes(box.run(CHECK, *flags))


def test_a_failed_install_names_the_read_only_environment(box):
    box.host("/usr/bin/python3 -m venv --without-pip ~/env")
    box.env["VIRTUAL_ENV"] = f"{box.home}/env"
    assert f"{box.home}/env is read-only; --add-dir" in notes(box.run("~/env/bin/python -m pip install ./x", "--auto"))


def test_explain_names_a_file_that_an_earlier_call_was_shown(box):
    box.host("echo 1 >~/.toolrc")
    script = "sh -c 'cat ~/.toolrc'"
    assert box.out(script, "--auto", "--read", box.home / ".toolrc") == "1\n"
    assert f"--read {box.home}/.toolrc" in notes(box.run(script, "--auto", "--explain"))
