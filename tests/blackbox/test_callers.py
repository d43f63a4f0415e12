"""What the caller of `run` has set or connected holds in a one-shot run and in a named session alike."""
import os
import shutil
import socket
import threading

import pytest

from guarded import REPO, notes, opaque
from harness import need
from test_named_sessions import IN, start  # noqa: F401

WHO = "git var GIT_AUTHOR_IDENT | cut -d'>' -f1"


@pytest.fixture(name="flags", params=["one-shot", "session"])
def flags_fixture(request, box, start):  # noqa: F811
    box.host(REPO)
    if request.param == "session":
        start("--auto")
    return IN if request.param == "session" else ("--auto",)


def open_stream(box, kind):
    """The end to read and the end to write, as descriptors."""
    if kind == "socket":
        return [end.detach() for end in socket.socketpair()]
    os.mkfifo(box.top / "queue")
    reader = os.open(box.top / "queue", os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reader, True)
    return reader, os.open(box.top / "queue", os.O_WRONLY)


@pytest.mark.parametrize("kind", ["named pipe", "socket"])
def test_input_that_a_command_leaves_stays_for_the_next_reader(box, flags, kind):
    reader, writer = open_stream(box, kind)
    lines = b"".join(b"%d\n" % number for number in range(2000))
    with open(reader, "rb") as rest:
        with open(writer, "wb") as stream:
            stream.write(lines)
        assert box.out("true", *flags, stdin=reader) == ""
        assert box.out("read -r a; read -r b; echo $a $b", *flags, stdin=reader) == "0 1\n"
        assert box.out("head -c 5000 | wc -c", *flags, stdin=reader) == "5000\n"
        assert rest.read() == lines[5004:]


@pytest.mark.parametrize("kind", ["named pipe", "socket"])
def test_what_another_reader_took_is_not_taken_again(box, kind):
    reader, writer = open_stream(box, kind)
    os.write(writer, b"ab")
    script = "head -c 1; until test -e go; do sleep .01; done"
    with open(reader, "rb", buffering=0) as rest, box.start("run", "--auto", "-c", script, stdin=reader) as call:
        with open(writer, "wb", buffering=0) as stream:
            assert os.read(call.stdout.fileno(), 1) == b"a" and rest.read(2) == b"ab"
            stream.write(b"cd")
        (box.ws / "go").touch()
        assert call.wait() == 0 and rest.read() == b"cd"


def test_input_from_a_named_pipe_is_whole_or_refused_when_descriptors_run_out(box):
    lines, statuses = "".join(f"{number}\n" for number in range(2000)), set()
    for limit in range(20, 50):
        reader, writer = open_stream(box, "named pipe")
        with open(writer, "w", encoding="ascii") as stream:
            stream.write(lines)
        with open(reader, "rb"):
            done = box.stile("run", "--", "head", "-c", "20000", stdin=reader, wrapper=["prlimit", f"--nofile={limit}"])
        (box.top / "queue").unlink()
        assert (done.returncode, done.stdout) in ((0, lines), (125, "")), (limit, done.stderr)
        statuses.add(done.returncode)
    assert statuses == {0, 125}


@pytest.mark.parametrize("kind", ["named pipe", "socket"])
def test_long_input_comes_whole(box, kind):
    reader, writer = open_stream(box, kind)
    content = os.urandom(20 << 20)
    (box.ws / "expected").write_bytes(content)

    def send():
        with open(writer, "wb") as stream:
            stream.write(content)

    sender = threading.Thread(target=send)
    sender.start()
    with open(reader, "rb"):
        box.out("cmp - expected", stdin=reader)
    sender.join()


def test_git_uses_the_repository_that_a_variable_names(box, flags):
    box.host("git clone -q --bare . other.git; git -C other.git tag elsewhere; git clone -q --bare . ../outside.git")
    assert box.out("git tag", *flags, env={"GIT_DIR": "other.git"}) == "elsewhere\n"
    result = box.run("git tag wrong", *flags, env={"GIT_DIR": str(box.top / "outside.git")})
    assert result["exit_code"] == 128 and "GIT_DIR names" in notes(result) and box.host("git tag") == ""
    assert box.out("echo $GIT_DIR.", *flags, env={"GIT_DIR": str(box.ws / ".git")}) == ".\n"


@pytest.mark.parametrize("variables", [
    {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "O'Other"},
    {"GIT_CONFIG_PARAMETERS": "'http.extraHeader'='fake-token' 'core.bare'= 'User.Name'='O'\\''Other'"},
    {"GIT_CONFIG_PARAMETERS": "'user.name=O'\\''Other' 'http.extraHeader=fake-token'"}], ids=["count", "new", "old"])
def test_git_settings_in_variables_hold_without_their_secrets(box, flags, variables):
    assert box.out(WHO, *flags, env=variables) == "O'Other <dev@example.invalid\n"
    assert "fake-token" not in box.out("env", *flags, env=variables)
    assert "Other" not in box.out(WHO, *flags)


def test_a_place_for_a_builds_work_passes_if_it_is_in_a_root(box, flags):
    script = "echo $DESTDIR:$PREFIX:$CARGO_TARGET_DIR"
    assert box.out(script, *flags, env={"DESTDIR": "stage", "PREFIX": "/usr"}) == "stage:/usr:\n"
    assert box.out(script, *flags, env={"DESTDIR": "/opt", "PREFIX": "/usr", "CARGO_TARGET_DIR": "t"}) == "::t\n"


def test_a_dry_run_of_make_stays_one(box, flags):
    (box.ws / "Makefile").write_text("all:\n\ttouch made\n")
    given = {"MAKEFLAGS": "n -j2 --jobserver-auth=3,4 -- PASSWORD=fake-token"}
    assert box.out("make; echo $MAKEFLAGS", *flags, env=given) == "touch made\nn\n"
    assert not (box.ws / "made").exists()
    assert box.out("echo $MAKEFLAGS", *flags, env={"MAKEFLAGS": "-j8 -k"}) == "-j8 -k\n"


def test_a_descriptor_that_is_not_passed_gets_a_note(box, flags):
    assert "inside -c" in box.stile("run", *flags, "--", "cat", "/dev/fd/63").stderr
    assert "inside -c" not in box.stile("run", *flags, "--", "cat", "/dev/fd/0").stderr


def test_a_script_finds_a_tree_clean_after_git_status(box, flags):
    box.host("touch -d yesterday a")
    box.out(opaque("git status; git diff-index --quiet HEAD"), *flags)


@pytest.mark.parametrize("script, is_told", [("mv a ~/backup", True), ("echo more >>~/.bashrc", True),
                                             ("mkdir -p ~/.cache/tool; cp a ~/.cache/tool", False)])
def test_a_write_that_misses_the_real_home_is_told(box, script, is_told):
    box.host("touch a ~/.bashrc; mkdir ~/backup")
    assert ("private HOME" in notes(box.run(script, "--auto"))) == is_told


def test_a_failed_write_in_home_is_told_of_the_flag_that_allows_it(box):
    box.host("touch a; mkdir ~/backup")
    assert "--add-dir" in notes(box.run("cp a ~/backup/", "--auto"))


def test_a_program_or_interpreter_outside_the_view_is_named(box):
    box.host("mkdir ~/tools; cp /bin/sh ~/tools; echo \"#!$HOME/tools/sh\" >s; chmod +x s")
    tool = box.home / "tools/sh"
    for words in ("--", "./s"), ("--explain", "--", "./s"), ("--explain", "--", tool):
        assert f"--read {tool}" in box.stile("run", "--auto", *words).stderr, words


def test_go_installs_where_its_own_settings_say(box):
    need(shutil.which("go"), "go")
    for place, expected in (box.ws / "bin", f"{box.ws}/bin\n"), (box.top / "bin", "\n"):
        box.host(f"go env -w GOBIN={place}")
        assert box.out("go env GOBIN", "--auto") == expected


def test_global_git_settings_that_check_more_hold(box):
    box.host(r"""git init -qb m bad; cd bad; git config --global transfer.fsckObjects true
        tree=$(git mktree </dev/null)
        git update-ref refs/heads/m $(printf "tree $tree\nauthor A a 1 +0000\ncommitter A a 1 +0000\n" |
                                      git hash-object -t commit -w --literally --stdin)""")
    script = 'to=$(mktemp -d); git clone -q --no-local bad $to 2>/dev/null && echo taken || echo refused; rm -rf $to'
    assert box.out(script, "--auto") == box.host(script) == "refused\n"
    box.host("git config --global fetch.fsck.missingEmail ignore")
    assert box.out(script, "--auto") == box.host(script) == "taken\n"


def test_global_git_settings_that_choose_a_remote_or_name_a_file_hold(box):
    box.host(f"""{REPO}; echo b >b; git add b; git commit -qm two; echo b >~/order; echo template >~/message
        echo 1 >>a; echo 1 >>b
        git config --global remote.pushDefault fork; git config --global diff.orderFile '~/order'
        git config --global commit.template '~/message'; git config --global blame.ignoreRevsFile .ignored""")
    script = ("git config remote.pushDefault; git diff --name-only; git config blame.ignoreRevsFile; "
              "cat $(git config --path commit.template)")
    assert box.out(script, "--auto") == box.host(script) == "fork\nb\na\n.ignored\ntemplate\n"
    box.host("git config --global remote.pushDefault https://me:fake-token@corp.test/x")
    assert "fake-token" not in box.out("git config -l")
