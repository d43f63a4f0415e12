"""Sandboxes come from a launcher that knows nothing of the caller, and follow the host's mounts."""
import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import BUILD, IS_ROOT, PATIENCE, eventually, in_mount_namespace
from mcp_client import Mcp
from processes import children, descendants, is_alive

SECRET = "fake-key-8c1f0a7e55"
EARLIER = "earlier-call-3d9b42"
LAUNCHER = "stile-launcher"


def status(pid):
    return dict(re.findall(r"(\w+):\t(.*)", Path(f"/proc/{pid}/status").read_text()))


def launcher_of(supervisor):
    """Its clones have its name, but are in pid namespaces of their own."""
    depth = len(status(supervisor)["NSpid"].split())
    found = []
    for pid, name in children(supervisor).items():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if name == LAUNCHER and len(status(pid)["NSpid"].split()) == depth:
                found.append(pid)
    return min(found)


def init_of(supervisor, command):
    def find():
        return [pid for pid in children(supervisor) if command in children(pid).values()]

    return eventually(find, f"{command} to run")[0]


def memory(pid):
    """All that a process can write, but for the sanitizers' shadow."""
    found = b""
    with open(f"/proc/{pid}/mem", "rb", 0) as file:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE):
            if int(end, 16) - int(start, 16) <= 32 << 20:
                found += os.pread(file.fileno(), int(end, 16) - int(start, 16), int(start, 16))
    return found


@pytest.fixture(params=["run", "mcp"])
def running(request, box):
    """A supervisor that has a secret variable, and whose command is running."""
    options = {"env": {"API_KEY": SECRET}}
    if request.param == "run":
        with box.start("run", "--auto", "--env", "API_KEY", "-c", f"exec sleep 600 # {EARLIER}", **options) as process:
            yield process.pid
            process.kill()
    else:
        with Mcp(box, "--auto", "--env", "API_KEY", **options) as mcp:
            assert mcp.out(f"echo {EARLIER} $API_KEY") == f"{EARLIER} {SECRET}\n"
            mcp.call("terminal", command="exec sleep 600", background=True)
            yield mcp.process.pid
            mcp.close()


def test_init_and_the_launcher_hold_nothing_of_the_caller(running):
    for pid in init_of(running, "sleep"), launcher_of(running):
        assert Path(f"/proc/{pid}/cmdline").read_text() == LAUNCHER + "\0"
        if not IS_ROOT:
            pytest.raises(PermissionError, memory, pid)
            continue
        held = memory(pid)
        assert LAUNCHER.encode() in held and SECRET.encode() not in held and EARLIER.encode() not in held
        assert Path(f"/proc/{pid}/environ").read_bytes() == b""
        assert os.readlink(f"/proc/{pid}/cwd") == "/"
    assert SECRET.encode() in memory(running)


def test_init_is_filtered_while_its_command_runs(running):
    init = status(init_of(running, "sleep"))
    assert (init["Seccomp"], init["NoNewPrivs"]) == ("2", "1")
    assert int(init["Seccomp_filters"]) == int(status(running)["Seccomp_filters"]) + 1


def test_a_killed_supervisor_leaves_no_process(running):
    init_of(running, "sleep")
    family = descendants(running)
    assert launcher_of(running) in family
    os.kill(running, signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, family)), "the launcher and the sandboxes to end")


def test_without_the_launcher_nothing_runs(box):
    alone = box.top / "alone"
    alone.mkdir()
    for name in "stile", "stile-scope":
        shutil.copy(BUILD / name, alone)

    def refusal():
        done = subprocess.run([alone / "stile", "run", "--auto", "touch", "marker"], cwd=box.ws, env=box.env,
                              capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 125 and not (box.ws / "marker").exists()
        return done.stderr

    assert re.search(f"{LAUNCHER} is neither .* Install stile again", refusal())
    shutil.copy("/bin/true", alone / LAUNCHER)
    assert f"{LAUNCHER} has died" in refusal()


def test_the_launcher_says_that_it_is_not_for_users():
    done = subprocess.run([BUILD / LAUNCHER], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 125 and "started by stile" in done.stderr


def test_after_the_launchers_death_jobs_go_on_and_no_new_sandbox_starts(box):
    with Mcp(box, "--auto") as mcp:
        job = mcp.call("terminal", command="exec sleep 600", background=True)["job_id"]
        init, launcher = init_of(mcp.process.pid, "sleep"), launcher_of(mcp.process.pid)
        os.kill(launcher, signal.SIGKILL)
        eventually(lambda: not is_alive(launcher), "the launcher to die")
        results = [mcp.call("terminal", command=f"touch {number}") for number in range(6)]
        assert results[-1]["status"] == "failed" and f"{LAUNCHER} has died" in results[-1]["reason"]
        assert [(box.ws / str(number)).exists() for number in range(6)] == [each["status"] == "ok" for each in results]
        assert is_alive(init) and mcp.call("job", action="stop", id=job)["status"] == "ok"


def test_a_command_line_longer_than_a_datagram_arrives_whole(box):
    words = [f"{number:05}" * 200 for number in range(900)] + [""]
    assert box.stile("run", "printf", "%s,", *words).stdout == "".join(f"{word}," for word in words)


def test_one_calls_view_leaves_no_name_in_anothers(box):
    with Mcp(box, "--auto", "--grant", "host:read") as mcp:
        before = mcp.out("bash -c 'echo /* /etc/*'")
        assert mcp.out("cat /etc/shells") == Path("/etc/shells").read_text()
        assert {mcp.out("bash -c 'echo /* /etc/*'") for _ in range(4)} == {before}


@pytest.fixture
def private(box):
    """A session whose host has private mounts, and a way to run a script as that host."""
    order, done = box.top / "order", box.top / "done"
    os.mkfifo(order)
    os.mkfifo(done)
    setup = (f"mount --make-rprivate /; (while script=$(<{order}) && [ -n \"$script\" ]; do "
             f"bash -ec \"$script\" >{done} 2>&1 || true; done) <&- >&- 2>&- &")

    def host(script):
        order.write_text(f"cd /; cd {box.ws}; {script}; echo ok")
        output = done.read_text()
        assert output.endswith("ok\n"), output
        return output.removesuffix("ok\n")

    (box.ws / "mnt").mkdir()
    with Mcp(box, "--auto", wrapper=in_mount_namespace(setup)) as mcp:
        try:
            yield mcp, host
        finally:
            order.write_text("")


@pytest.mark.parametrize("change, folder", [
    ("mount -t tmpfs none mnt", "mnt"),
    ('mount -t tmpfs none "$PWD"', "."),
    ('mkdir ../other; mount --bind ../other "$PWD"', "."),
    ('mv "$PWD" ../old; mkdir "$PWD"', "."),
])
def test_later_calls_see_what_the_host_put_in_a_root(private, change, folder):
    mcp, host = private
    listener = "python3 -m http.server -d /tmp -b 127.0.0.1 8123"
    mcp.call("terminal", command=f"echo kept >/tmp/shared; exec {listener}", background=True)
    fetch = "exec 3<>/dev/tcp/127.0.0.1/8123 && printf 'GET /shared HTTP/1.0\\r\\n\\r\\n' >&3 && tail -n1 <&3"
    eventually(lambda: mcp.call("terminal", command=fetch)["stdout"] == "kept\n", "the job to listen")
    for tool, arguments in [("terminal", {"command": "true"}), ("write_file", {"path": "a", "content": "a"}),
                            ("read_file", {"path": "a"})]:
        assert mcp.call(tool, arguments)["status"] == "ok"

    host(change)
    host(f"echo new >{folder}/from-host")
    assert mcp.out(f"cat {folder}/from-host") == "new\n"
    assert "new" in mcp.call("read_file", path=f"{folder}/from-host")["text"]
    mcp.out(f"echo command >{folder}/one")
    assert mcp.call("write_file", path=f"{folder}/two", content="tool\n")["status"] == "ok"
    assert host(f"cat {folder}/one {folder}/two") == "command\ntool\n"
    assert mcp.out(f"cat /tmp/shared; {fetch}") == "kept\nkept\n"


def test_later_calls_see_what_the_host_unmounted(private):
    mcp, host = private
    host("echo beneath >mnt/a; mount -t tmpfs none mnt; echo mounted >mnt/a")
    assert mcp.out("cat mnt/a") == "mounted\n" and "mounted" in mcp.call("read_file", path="mnt/a")["text"]
    host("umount -l mnt")
    assert mcp.out("cat mnt/a") == "beneath\n" and "beneath" in mcp.call("read_file", path="mnt/a")["text"]


def test_a_system_file_that_the_host_replaces_reaches_later_calls(box):
    etc = box.top / "ssl"
    etc.mkdir()
    (etc / "openssl.cnf").write_text("old\n")
    with Mcp(box, "--auto", wrapper=in_mount_namespace(f"mount --bind {etc} /etc/ssl")) as mcp:
        assert mcp.out("cat /etc/ssl/openssl.cnf") == "old\n"
        (etc / "new").write_text("new\n")
        (etc / "new").rename(etc / "openssl.cnf")
        eventually(lambda: mcp.out("cat /etc/ssl/openssl.cnf") == "new\n", "the spare sandboxes to be used up")


def test_an_idle_session_keeps_no_sandbox_and_loses_nothing(box):
    def inits():
        return len(children(mcp.process.pid)) - 1

    with Mcp(box, "--auto") as mcp:
        mcp.out("echo kept >/tmp/file")
        assert mcp.call("read_file", {"path": "/tmp/file"})["status"] == "ok"
        eventually(lambda: inits() >= 1, "a spare")
        eventually(lambda: inits() == 0, "the spare to go")
        assert "kept" in mcp.call("read_file", {"path": "/tmp/file"})["text"]
        assert mcp.out("cat /tmp/file") == "kept\n"
        eventually(lambda: inits() >= 1, "a new spare")


@pytest.mark.parametrize("command", ["sleep 60", "eval sleep 60"], ids=["read-only", "writable"])
def test_a_sandbox_that_was_built_ahead_serves_a_lived_in_home(box, command):
    box.host("""git init -q; cd; mkdir -p .m2/repository .pip .config/git hooks; touch .config/git/ignore .pylintrc
        echo registry=https://corp.test >.npmrc; printf '[global]\\npre = true\\n' >.pip/pip.conf
        echo true >hooks/pre-commit; chmod +x hooks/*; git config --global core.hooksPath '~/hooks'""")

    def takes_a_spare():
        before = set(children(mcp.process.pid))
        number = mcp.start("terminal", command=command)
        init = eventually(lambda: [pid for pid in children(mcp.process.pid) if "sleep" in descendants(pid).values()])
        mcp.cancel(number)
        eventually(lambda: "sleep" not in descendants(mcp.process.pid).values())
        time.sleep(0.1)
        return init[0] in before

    with Mcp(box, "--auto") as mcp:
        mcp.out("touch a")
        eventually(takes_a_spare, "a call to take a spare")


@pytest.mark.skipif(not IS_ROOT, reason="only root's commands could read the file")
def test_a_file_that_only_root_may_read_stays_hidden_when_it_is_replaced(box):
    etc = box.top / "etc"
    box.host(f"mkdir {etc}; install -m 600 /dev/stdin {etc}/key <<<fake-key")
    with Mcp(box, "--auto", wrapper=in_mount_namespace(f"mount --bind {etc} /usr/local/etc")) as mcp:
        for _ in range(5):
            assert mcp.out("cat /usr/local/etc/key") == ""
            assert "fake-key" not in mcp.call("read_file", path="/usr/local/etc/key")["text"]
            box.host(f"cp -p {etc}/key {etc}/new; mv {etc}/new {etc}/key")
