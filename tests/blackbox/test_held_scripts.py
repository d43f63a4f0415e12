"""git that a script file runs, or that moves the user's own edit, meets protected files as a plain command does."""
import json
import os
import shutil
import subprocess

import pytest

from guarded import held, kept, notes
from harness import IS_ROOT, WITHOUT_NAMESPACES, need

SETTINGS = ".vscode/settings.json"
WORK = "git switch -q feat && echo b >>a && git commit -qam wip"
only_some_mediated = pytest.mark.skipif(WITHOUT_NAMESPACES, reason="without namespaces every call has the mediator")


@pytest.fixture(autouse=True)
def project(box):
    box.host(f"""git init -qb main; mkdir .vscode; seq 12 >{SETTINGS}; echo a >a; git add -A; git commit -qm base
        git switch -qc feat; sed -i 1s/.*/feat/ {SETTINGS}; git commit -qam feat; git switch -q main""")


@pytest.mark.parametrize("command, name, text", [
    ("sh work.sh", "work.sh", WORK),
    ("./work", "work", f"#!/bin/sh\n{WORK}\n"),
    ("make -s work", "Makefile", f"work:\n\t@{WORK}\n"),
    ("make -s work", "Makefile", f"all:\n\tfalse\nwork: a\n\ttrue\n\n# Now\n\t@{WORK}\n"),
    ("/usr/bin/python3 work.py", "work.py", """from subprocess import run
run(["git", "switch", "-q", "feat"]); open("a", "a").write("b"); run(["git", "commit", "-qam", "wip"])""")])
def test_a_scripts_commit_keeps_the_branchs_change(box, command, name, text):
    (box.ws / name).write_text(text)
    (box.ws / name).chmod(0o755)
    result = box.run(command, "--auto")
    assert (result["exit_code"], result["stderr"], result["notes"]) == (0, "", [])
    assert box.host(f"git show --format= --name-only; head -1 {SETTINGS}") == "a\nfeat\n"


def test_a_hook_that_a_task_installs_is_held(box):
    need(shutil.which("pre-commit"), "pre-commit")
    (box.ws / "Makefile").write_text("hooks:\n\tpre-commit install\n")
    box.out("make hooks", "--auto")
    assert list(held(box)) == [".git/hooks/pre-commit"]


@only_some_mediated
@pytest.mark.parametrize("text, flags", [("git describe --always", ()), ("# git switch feat", ()),
                                         ("echo digit merge", ()), (WORK, ("--hide", "work.sh"))])
def test_other_scripts_do_not_pay_for_the_mediator(box, text, flags):
    (box.ws / "work.sh").write_text(text)
    assert "mediator" not in box.run("sh work.sh", "--auto", *flags)["enforced"]


@only_some_mediated
def test_a_file_outside_the_roots_is_not_read(box):
    (box.top / "work.sh").write_text(WORK)
    assert "mediator" not in box.run(f"sh {box.top}/work.sh", "--auto")["enforced"]


@only_some_mediated
@pytest.mark.parametrize("name, text, command", [
    ("Makefile", f"test:\n\ttrue\nrelease:\n\t{WORK}\ntest-all:\n\t{WORK}\n", "make"),
    ("package.json", json.dumps({"scripts": {"test": "true", "release": WORK}}, indent=2), "npm run"),
    ("Taskfile.yml", f"tasks:\n  test:\n    cmds: [a]\n  release:\n    cmds:\n      - {WORK}\n", "task")])
def test_only_the_named_task_counts(box, name, text, command):
    (box.ws / name).write_text(text)
    assert ["mediator" in box.run(f"{command} {task} --help", "--auto")["enforced"] for task in ("test", "release")] \
        == [False, True]


@only_some_mediated
def test_a_link_to_a_script_tells_nothing_of_the_host(box):
    box.host(f"echo '{WORK}' >work.sh; mkdir ../there; ln -s ../there/../ws/work.sh link.sh")
    assert "mediator" not in box.run("sh link.sh", "--auto")["enforced"]


@only_some_mediated
@pytest.mark.skipif(not IS_ROOT, reason="only root may read more than its commands")
def test_root_reads_no_script_that_the_command_could_not(box):
    box.host(f"echo '{WORK}' >work.sh; chmod 600 work.sh; chown 12345:12345 work.sh")
    assert "mediator" not in box.run("sh work.sh", "--auto")["enforced"]


@pytest.mark.parametrize("flags", [(), ("--mediate",)])
def test_such_a_script_sees_the_protected_files_that_it_makes(box, flags):
    (box.ws / "work.sh").write_text("git switch -q feat; mkdir o; echo fixture >o/.envrc; cat o/.envrc; rm -r o")
    assert box.out("sh -e work.sh", "--auto", *flags) == "fixture\n" and not held(box)


def test_a_named_pipe_among_the_words_is_left_alone(box):
    os.mkfifo(box.ws / "pipe")
    (box.ws / "read.sh").write_text("sleep 0.1; cat $1")
    with subprocess.Popen(["timeout", "20", "sh", "-c", "echo; echo sent >pipe"], cwd=box.ws,
                          stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert box.out("sh read.sh pipe", "--auto", "--timeout", "20") == "sent\n"


def test_an_autostash_names_the_users_edit_and_keeps_it(box):
    box.host(f"echo mine >>{SETTINGS}")
    result = box.run("git rebase -q --autostash feat", "--auto")
    assert f"uncommitted changes out of these files: {box.ws}/{SETTINGS}" in notes(result)
    assert [path.read_text().split() for path in kept(box, "mine")] == [[*map(str, range(1, 13)), "mine"]]
    assert box.stile("held", "apply", SETTINGS).returncode == 0
    assert box.host(f"sed -n '1p;$p' {SETTINGS}") == "feat\nmine\n"


@pytest.mark.parametrize("before, script", [("true", f"git switch -q feat; echo own >>{SETTINGS}"),
                                            (f"echo mine >>{SETTINGS}", "git stash -q; git stash pop -q"),
                                            (f"echo mine >>{SETTINGS}", f"echo own >>{SETTINGS}")])
def test_no_such_note_comes_where_the_host_has_lost_nothing(box, before, script):
    box.host(before)
    assert "uncommitted" not in notes(box.run(script, "--auto")) and not kept(box, "")


def test_the_note_comes_even_if_no_copy_can_be_made(box):
    box.out("touch b", "--auto")
    [state] = box.state.glob("ws-*")
    (state / "aside").touch()
    box.host(f"echo mine >>{SETTINGS}")
    told = notes(box.run("git rebase -q --autostash feat", "--auto"))
    assert f"out of these files: {box.ws}/{SETTINGS}" in told and "Not every file could be copied" in told


def test_dropping_keeps_a_copy(box):
    box.host(f"echo mine >>{SETTINGS}")
    for script in "git stash -q", "git switch -q feat", "git stash pop -q":
        box.out(script, "--auto", "--grant", "git:write")
    done = box.stile("held", "drop", SETTINGS)
    [copy] = kept(box, "mine")
    assert done.returncode == 0 and str(copy.parent) in done.stderr and not held(box)
