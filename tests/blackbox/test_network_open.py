"""The open network, and what holds for both backends when attaching."""
import contextlib
import ctypes
import errno
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from cgroups import Pen
from harness import PATIENCE, eventually, need, program
from netlab import OWN, PRIVATE, PUBLIC
from networked import HAS_TUN, greet, net_fixture, python, read_all  # noqa: F401
from processes import children, descriptors, is_alive

OPEN = ("--auto", "--grant", "network", "--open-network")
GREETING = "head -c 5 </dev/tcp/a.lab.test/22"
SLIRP = shutil.which("slirp4netns")
with_tun = pytest.mark.skipif(not HAS_TUN, reason="this user cannot open /dev/net/tun; the guest's user can")


@pytest.fixture(autouse=True)
def installed():
    need(SLIRP, "slirp4netns")


def fake_helper(net, script, probe=f"exec {SLIRP} --help"):
    """Puts a script in the helper's place. It logs each start, with its id and arguments, in ../starts."""
    folder = net.top / "bin"
    folder.mkdir(exist_ok=True)
    (folder / "slirp4netns").write_text(
        f'#!/bin/sh\necho $$ "$@" >>{net.top}/starts\nif [ "$1" = --help ]; then {probe}; exit; fi\n{script}\n')
    (folder / "slirp4netns").chmod(0o755)
    net.env["PATH"] = f"{folder}:{net.env['PATH']}"


def starts(net):
    path = net.top / "starts"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def helper_of(process):
    [pid] = [pid for pid, name in children(process.pid).items() if name == "slirp4netns"]
    return pid


@with_tun
def test_public_hosts_are_reached_over_tcp_and_udp(net):
    net.lab.serve(22, greet)
    datagrams = net.lab.listen(123, kind=socket.SOCK_DGRAM)
    net.lab.spawn(lambda: datagrams.sendto(*datagrams.recvfrom(99)))
    script = python(f"""
        udp = socket.socket(type=socket.SOCK_DGRAM)
        udp.sendto(b"ping", ("a.lab.test", 123))
        print(exchange("a.lab.test", 22), exchange("{PUBLIC}", 22), udp.recv(9))
    """)
    result = net.run(script, *OPEN, "--allow-host", "b.lab.test")
    assert (result["stdout"], result["notes"]) == ("hello hello b'ping'\n", [])


@with_tun
def test_the_host_and_inner_addresses_stay_out_of_reach(net):
    clients = [net.lab.serve(22, greet, address) for address in ("127.0.0.1", OWN, PRIVATE)]
    # 198.18.0.2 and .3 are the helper's own names for the host and its resolver.
    script = python(f"""
        print([exchange(address, 22) for address in ("127.0.0.1", "0.0.0.0", "198.18.0.2", "198.18.0.3",
                                                     "{OWN}", "{PRIVATE}", "::ffff:{PRIVATE}")].count("hello"))
    """)
    result = net.run(script, *OPEN)
    assert (result["stdout"], clients) == ("0\n", [[], [], []])
    assert "--allow-address" in result["notes"][0]


@with_tun
def test_a_socket_that_is_bound_to_the_link_gets_no_further(net):
    group = "239.7.7.7"
    receiver = net.lab.listen(5000, "0.0.0.0", socket.SOCK_DGRAM)
    receiver.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton(group) + socket.inet_aton(PUBLIC))
    receiver.settimeout(PATIENCE)
    net.lab.serve(22, greet)
    net.out(python(f"""
        udp = socket.socket(type=socket.SOCK_DGRAM)
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"tap0")
        for address in ("{PRIVATE}", "{group}", "{PUBLIC}"):
            udp.sendto(address.encode(), (address, 5000))
            exchange("{PUBLIC}", 22)
    """), *OPEN)
    assert receiver.recv(99).decode() == PUBLIC


@with_tun
@pytest.mark.parametrize("allowed, reached", [(PRIVATE, [True, False, False]), ("0.0.0.0/0", [True, True, False])])
def test_allow_address_opens_its_range(net, allowed, reached):
    for address in (PRIVATE, OWN, "127.0.0.1"):
        net.lab.serve(22, greet, address)
    script = python(f"""print([exchange(address, 22) == "hello" for address in ("{PRIVATE}", "{OWN}", "127.0.0.1")])""")
    assert net.out(script, *OPEN, "--allow-address", allowed) == f"{reached}\n"


@with_tun
def test_host_ports_work_beside_it_and_last_bytes_arrive(net):
    received = []
    net.lab.serve(5432, greet, "127.0.0.1")
    net.lab.serve(9, lambda stream: received.append(len(read_all(stream))))
    script = "head -c 5 </dev/tcp/localhost/5432; head -c 3000000 /dev/zero >/dev/tcp/a.lab.test/9"
    assert net.out(script, *OPEN, "--host-port", "5432") == "hello"
    assert eventually(lambda: received) == [3000000]


@with_tun
@pytest.mark.heavy
@pytest.mark.parametrize("delay, loaded", [(0, False), (0.02, False), (0.05, False), (0.2, False), (0, True)])
def test_it_attaches_forty_times_of_forty(net, delay, loaded):
    net.lab.serve(22, greet)
    fake_helper(net, f'sleep {delay}; exec {SLIRP} "$@"')
    load = [subprocess.Popen(["timeout", str(PATIENCE), "sh", "-c", "while :; do :; done"])
            for _ in range(len(os.sched_getaffinity(0)) if loaded else 0)]
    try:
        assert [net.out(GREETING, *OPEN) for _ in range(40)] == ["hello"] * 40
    finally:
        for process in load:
            process.terminate()
            process.wait()
    assert len(starts(net)) == 80  # one probe and one start each: no retries
    assert not any(is_alive(words[0]) for words in starts(net))


@with_tun
def test_the_helper_leaves_shared_mounts_alone(net):
    """systemd shares every mount, so that an unmount in a copy of the namespace reaches the original."""
    inner = net.top / "shared/inner"
    inner.parent.mkdir()
    net.lab.mount("-t", "tmpfs", "--make-shared", "none", inner.parent)
    net.lab.mount("-t", "tmpfs", "--mkdir", "none", inner)
    with net.mcp(*OPEN) as mcp:
        mcp.out("true")
        assert helper_of(mcp.process) and f" {inner} " in Path(f"/proc/{mcp.process.pid}/mounts").read_text()


@with_tun
def test_the_helper_is_confined_and_gets_descriptors_only(net):
    with net.mcp(*OPEN) as mcp:
        mcp.out("true")
        helper = Path(f"/proc/{helper_of(mcp.process)}")
        arguments = (helper / "cmdline").read_text().split("\0")
        assert {"--netns-type=path", "--userns-path=/proc/self/fd/6", "/proc/self/fd/5"} <= set(arguments)
        assert not any(word.isdigit() for word in arguments)
        status = (helper / "status").read_text()
        assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status
        assert (helper / "uid_map").read_text().split()[::2] == ["0", "1"]
        assert (helper / "mounts").read_text().startswith("tmpfs / tmpfs ro,")
        assert (helper / "cgroup").read_text() == Path(f"/proc/{mcp.process.pid}/cgroup").read_text()
    assert not helper.exists()


@pytest.mark.heavy
@pytest.mark.parametrize("flags", [("--auto", "--allow-host", "a.lab.test:22"), pytest.param(OPEN, marks=with_tun)])
def test_two_hundred_runs_leak_no_descriptor_and_commands_see_three(net, flags):
    net.lab.serve(22, greet)
    script = f"{GREETING}; ls /proc/$$/fd; true"
    with net.mcp(*flags) as mcp:
        counts = []
        for _ in range(210):
            assert mcp.out(script) == "hello0\n1\n2\n"
            counts.append(descriptors(mcp.process.pid))
        # The count wavers while the next call's sandbox is being prepared.
        assert min(counts[-10:]) <= max(counts[:10])


@with_tun
def test_a_helper_that_dies_is_reported_and_not_restarted(net):
    net.lab.serve(22, greet)
    with net.mcp(*OPEN) as mcp:
        assert mcp.out(GREETING) == "hello"
        helper = helper_of(mcp.process)
        os.kill(helper, signal.SIGKILL)
        eventually(lambda: not Path(f"/proc/{helper}").exists(), "the helper to be reaped")
        result = mcp.call("terminal", command=GREETING)
        assert result["exit_code"] != 0 and "slirp4netns ended with signal 9" in result["notes"][0]
        assert "slirp4netns" not in children(mcp.process.pid).values()
    assert "signal 9" in net.records("net.failed")[0]["reason"]


@with_tun
@pytest.mark.parametrize("ready", [False, True])
def test_the_supervisors_death_ends_the_helper_and_releases_nothing(net, ready):
    # Stopping the supervisor first leaves it no chance to act on a helper that has become ready.
    fake_helper(net, f'kill -STOP $PPID; exec {SLIRP} "$@"' if ready else "cat <&4")
    with net.start("run", *OPEN, "--", "touch", "marker") as process:
        eventually(lambda: len(starts(net)) == 2, "the helper to start")
        status = Path(f"/proc/{starts(net)[1][0]}/status")
        eventually(lambda: not ready or "Seccomp:\t2" in status.read_text(), "the helper to be ready")
        family = children(process.pid)
        process.kill()
    assert len(family) >= 2
    eventually(lambda: not any(map(is_alive, family)), "the helper and the sandbox to end")
    assert not (net.ws / "marker").exists()


@with_tun
@pytest.mark.parametrize("script, words", [
    ("echo broken >&2; exit 3", "broken"), ("exec sleep 600 3>&-", "before it was ready"),
    ("echo 1 >&3", "ready")])
def test_a_helper_that_fails_keeps_the_command_from_starting(net, script, words):
    fake_helper(net, script)
    with contextlib.closing(Pen()) as pen:
        assert words in net.assert_never_ran("--open-network", wrapper=pen.wrapper)
        pen.assert_empty()
    assert len(starts(net)) == 2 and not is_alive(starts(net)[1][0])


def test_a_helper_without_the_flags_is_probed_once_and_never_started(net):
    fake_helper(net, "exit 0", probe=f"{SLIRP} --help | grep -v userns-path")
    with net.mcp(*OPEN) as mcp:
        for _ in range(2):
            result = mcp.call("terminal", command="touch marker")
            assert result["status"] == "failed" and "has no --userns-path" in result["reason"]
    assert [words[1:] for words in starts(net)] == [["--help"]] and not (net.ws / "marker").exists()


def test_a_death_that_cannot_be_confirmed_poisons_the_session(net):
    seize, detach, stop_at_exit = 0x4206, 17, 0x40
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    os.mkfifo(net.top / "go")
    fake_helper(net, "exit 0", probe=f"read word <{net.top}/go; exec sleep 600 >&- 2>&-")
    with net.mcp("--auto", "--open-network") as mcp:
        call = mcp.start("terminal", command="touch marker", capabilities=["network"])
        helper = int(eventually(lambda: starts(net))[0][0])
        # A traced process that is killed stops short of its end until the tracer lets go.
        assert ptrace(seize, helper, 0, stop_at_exit) == 0
        try:
            (net.top / "go").write_text("\n")
            assert "could not be confirmed" in mcp.result(call)["reason"]
        finally:
            ptrace(detach, helper, 0, 0)
        later = mcp.call("terminal", command="touch marker")
        assert later["status"] != "ok" and "could not be confirmed" in later["reason"]
    assert not (net.ws / "marker").exists()


@pytest.mark.parametrize("flags, denied, words", [
    (("--allow-host", "a.lab.test"), ("socket", errno.EAFNOSUPPORT, socket.AF_NETLINK), "cannot open a socket"),
    (("--allow-host", "a.lab.test:8080"), ("setns", errno.EPERM), "cannot join the user namespace"),
    (("--open-network",), ("setns", errno.EPERM), "cannot join the user namespace")])
def test_a_failed_step_keeps_the_command_from_starting(net, flags, denied, words):
    wrapper = (program("deny_call"), denied[0], *map(int, denied[1:]), "--")
    assert net.run("true", "--auto", wrapper=wrapper)["status"] == "ok"
    assert words in net.assert_never_ran(*flags, wrapper=wrapper)


def test_a_helper_in_the_workspace_is_not_run(net):
    (net.ws / "slirp4netns").write_text(f"#!/bin/sh\ntouch {net.top}/ran\n")
    (net.ws / "slirp4netns").chmod(0o755)
    net.run("true", *OPEN, env={"PATH": f"{net.ws}:{net.env['PATH']}"})
    assert not (net.top / "ran").exists()


def test_a_missing_helper_is_named(net):
    net.lab.mount("--bind", "/dev/null", SLIRP)
    assert "Install the slirp4netns package" in net.assert_never_ran("--open-network")


def test_without_tun_the_refusal_and_doctor_name_it(net):
    if HAS_TUN:
        net.lab.mount("-t", "tmpfs", "none", "/dev/net")
    assert "/dev/net/tun" in net.assert_never_ran("--open-network")
    needed, optional = net.stile("doctor", *OPEN), net.stile("doctor", "--auto")
    assert "/dev/net/tun" in needed.stdout and "/dev/net/tun" in optional.stdout
    assert (needed.returncode != 0, optional.returncode) == (True, 0)


@with_tun
def test_a_resolver_file_that_the_helper_cannot_follow_is_reported(net):
    # As under WSL. Helpers after Debian 12's follow the link.
    etc = net.top / "etc"
    etc.mkdir()
    (etc / "resolv.conf").symlink_to(net.lab.folder / "resolv.conf")
    shutil.copy(net.lab.folder / "nsswitch.conf", etc)
    net.lab.serve(22, greet)
    net.lab.mount("--bind", etc, "/etc")
    assert net.out(GREETING, "--auto", "--allow-host", "a.lab.test:22") == "hello"
    result, doctor = net.run(GREETING, *OPEN), net.stile("doctor", *OPEN)
    reported = ["/etc/resolv.conf is a link" in text for text in (result["text"], doctor.stdout)]
    assert reported == [result["stdout"] != "hello"] * 2


@with_tun
def test_doctor_runs_the_helper(net):
    done = net.stile("doctor", *OPEN)
    assert done.returncode == 0 and "slirp4netns attached" in done.stdout and net.lab.queries == []
