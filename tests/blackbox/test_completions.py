"""The generated completions in real shells, and the generated man pages."""
import json
import re
import shutil
import subprocess
import sys

import pytest

from harness import BUILD, SOURCE, STILE, need
from terminal import Terminal

sys.path.append(str(SOURCE / "packaging"))
from interface import CHOICES  # noqa: E402

MADE = BUILD / "packaging"
# Each loads the completion, and replaces stile with a function that shows the line that was entered.
SHELLS = {
    "bash": ("bash --norc -i", "source /usr/share/bash-completion/bash_completion; source {}/stile.bash; "
                               "stile() {{ echo \"<$*>\"; }}"),
    "zsh": ("zsh -f -i", "fpath=({} $fpath); autoload compinit; compinit -u -D; stile() {{ echo \"<$*>\"; }}"),
    "fish": ("fish --no-config -i", "source {}/stile.fish; function stile; echo \"<$argv>\"; end"),
}
LINES = {
    "doc\t": "doctor",
    "self\t--js\t": "selftest --json",
    "--vers\t": "--version",
    "run --au\t": "run --auto",
    "run --timeout 5 --no-net\t": "run --timeout 5 --no-network",
    "run --waive la\t": "run --waive landlock",
    "run --waive=la\t": "run --waive=landlock",
    "run --grant git:w\t": "run --grant git:write",
    "run --policy set\t": "run --policy settings.json",
    "run -C se\tx": "run -C several/x",
    "run --auto -- sha512s\t": "run --auto -- sha512sum",
    "run --grant git:write -- cat set\t": "run --grant git:write -- cat settings.json",
    "run true --no-net\t": "run true --no-net",
    "schema --au\t": "schema --au",
    "call read_\t": "call read_file",
    "setup cl\t": "setup claude-code",
    "state pr\t--dry\t": "state prune --dry-run",
    "session li\t": "session list",
    "call --sess\t": "call --session",
    "held app\tset\t": "held apply settings.json",
    "log ver\t": "log verify",
    "tools --format op\t": "tools --format openai",
}


@pytest.fixture(autouse=True)
def generated():
    need((MADE / "stile.1").exists(), "a build with scdoc")


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(box, shell):
    need(shutil.which(shell), shell)
    (box.ws / "several").mkdir()
    (box.ws / "settings.json").touch()
    start, load = SHELLS[shell]
    with Terminal(box, wrapper=["sh", "-c", f"exec {start}"], env={"TERM": "xterm"}) as terminal:
        terminal.type(load.format(MADE) + "\nstile loaded\n")
        terminal.expect("<loaded>")
        for number, (typed, entered) in enumerate(LINES.items()):
            terminal.type(f"stile {typed} {number}\n")
            terminal.expect(f" {number}>")
            assert re.findall(r"<([^<>]*) \d+>", terminal.screen)[-1] == entered


def test_the_listed_choices_are_the_programs(box):
    for client in CHOICES["CLIENT"].split():
        assert box.stile("setup", client).returncode == 0
    for capability in CHOICES["CAP"].split():
        assert box.stile("check", "--revoke", capability, "-c", "true").returncode == 0
    search = box.policy(search={"provider": "searxng", "url": "http://search.test"})
    tools = json.loads(box.stile("tools", "--auto", "--web", *search).stdout)
    assert {tool["name"] for tool in tools} == set(CHOICES["TOOL"].split())


def page(name):
    need(shutil.which("man"), "man")
    done = subprocess.run(["man", "--warnings", "--no-hyphenation", "--local-file", MADE / name], check=True,
                          env={"PATH": "/usr/bin:/bin", "MANWIDTH": "200", "LANG": "C.UTF-8"}, capture_output=True,
                          text=True)
    assert done.stderr == ""
    return done.stdout


def test_the_man_page_explains_every_command_and_flag(box):
    text = page("stile.1")
    commands = re.findall(r"^  (\w+) ", box.stile("--help").stdout, re.M)
    assert "run" in commands
    for command in commands:
        assert f"\n   {command}\n" in text
        for flag in re.findall(r"^  (-[\w-]+)", box.stile(command, "--help").stdout, re.M):
            assert re.search(rf"^ {{7}}{flag}( .*)?\n {{11}}\w", text, re.M), f"{command} {flag}"
    assert not re.search(r"^ *\.$", text, re.M), "a flag has no description"


def test_the_policy_page_has_every_key_and_a_valid_example(box):
    text = page("stile-policy.5")
    schema = json.loads(subprocess.check_output([STILE, "schema"]))
    for key in set(schema["properties"]) - {"version", "$schema"}:
        assert re.search(rf"^ {{7}}{key}[:.]", text, re.M), key
    (box.top / "example.json").write_text(text.partition("\nEXAMPLE\n")[2].partition("\nSEE ALSO")[0])
    decided = box.stile("check", "--json", "--policy", box.top / "example.json", "-c", "git push")
    assert json.loads(decided.stdout)["decision"] == "deny"


def test_the_library_page_has_every_function():
    functions = set(re.findall(r"\b(stile_\w+)\(", (SOURCE / "include/stile.h").read_text()))
    assert functions and functions <= set(re.findall(r"\w+", page("libstile.3")))
