"""The gate as a process of its own: how it is confined, and what is left to it once it has been taken over."""
import errno
import os
import shutil
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, IS_ROOT, SOURCE, STILE, denying, eventually
from networked import HAS_TUN, greet, net_fixture, python, read_all  # noqa: F401
from processes import children, is_alive

ALLOWED, FORBIDDEN = 5432, 6379
FLAGS = ("--auto", "--allow-host", "a.lab.test:22", "--host-port", str(ALLOWED))
# From src/net/gate/protocol.h.
READY, FAILED, LOOKUP, ATTEMPT, ENDED, FLUSHED = range(1, 7)
NO_SUCH_NAME = 4
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 1, 4, 24, 38


def request(kind, number=0, detail=0, name=b""):
    return struct.pack("=IIH254s", kind, number, detail, name)


def gate_of(process):
    [pid] = [pid for pid, name in children(process.pid).items() if name == "stile-gate"]
    return pid


def beside(net, gate):
    """A wrapper that runs a copy of stile, whose gate is this program or script, or is missing."""
    folder = net.top / "copy"
    folder.mkdir()
    shutil.copy(STILE, folder)
    for helper in BUILD.glob("stile-*"):
        if helper.is_file() and helper.name != "stile-gate":
            (folder / helper.name).symlink_to(helper)
    if gate:
        (folder / "stile-gate").write_bytes(gate.read_bytes() if isinstance(gate, Path) else gate.encode())
        (folder / "stile-gate").chmod(0o755)
    return "sh", "-c", f'shift; exec {folder}/stile "$@"', "-"


@pytest.fixture(scope="module", name="stand_in")
def stand_in_fixture(tmp_path_factory):
    path = tmp_path_factory.mktemp("gate") / "stand-in"
    shared = ["net/confine/confine.c", "net/confine/filter.c", "base/fd.c", "base/buf.c", "base/alloc.c"]
    subprocess.run(["cc", "-D_GNU_SOURCE", "-I.", "-o", path, SOURCE / "tests/programs/stand_in_gate.c", *shared],
                   cwd=SOURCE / "src", check=True)
    return path


def give_order(net, stand_in, action, data=b""):
    """What the stand-in's client got back, and the notes. It is handed one connection, to the allowed port."""
    def reset(stream):
        stream.recv(1)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    allowed, forbidden = net.lab.serve(ALLOWED, reset, "127.0.0.1"), net.lab.serve(FORBIDDEN, greet, "127.0.0.1")
    order = struct.pack("=16sH2s4s8xI", action.encode(), socket.AF_INET, FORBIDDEN.to_bytes(2, "big"),
                        socket.inet_aton("127.0.0.1"), len(data)) + data
    result = net.run(python(f'print(exchange("127.0.0.1", {ALLOWED}, {order!r}))'), *FLAGS,
                     wrapper=beside(net, stand_in))
    assert eventually(lambda: allowed) and (forbidden, net.lab.queries) == ([], [])
    return result["stdout"].strip(), " ".join(result["notes"])


def test_a_stand_in_that_does_nothing_forbidden_lives(net, stand_in):
    assert give_order(net, stand_in, "nothing") == ("0", "")


@pytest.mark.parametrize("action", ["connect", "sendto", "sendmsg", "sendmmsg"])
def test_a_socket_that_the_gate_was_handed_cannot_be_connected_again(net, stand_in, action):
    answer, notes = give_order(net, stand_in, action)
    assert answer == "reset" and f"stile-gate ended with signal {int(signal.SIGSYS)}" in notes


@pytest.mark.parametrize("action", [
    "socket", "listen", "setsockopt", "ioctl", "io_uring", "open", "execve", "signal", "prctl", "executable"])
def test_a_system_call_that_is_not_listed_kills_the_gate(net, stand_in, action):
    answer, notes = give_order(net, stand_in, action)
    assert answer == "reset" and f"stile-gate ended with signal {int(signal.SIGSYS)}" in notes


def test_the_supervisor_checks_a_name_itself(net, stand_in):
    answer, notes = give_order(net, stand_in, "request", request(LOOKUP, name=b"other.lab.test"))
    assert answer == str(NO_SUCH_NAME) and "--allow-host other.lab.test" in notes


NOT_PERMITTED = {
    "unknown": request(7), "short": request(LOOKUP)[:-1], "long": request(LOOKUP) + b"x", "ready-again": request(READY),
    "address": request(LOOKUP, name=b"127.0.0.1"), "escape": request(LOOKUP, name=b"a\x1b[2J.test"),
    "unknown-connection": request(ENDED, 1), "number-out-of-range": request(ENDED, 1 << 20),
    "refusal-of-what-is-not-read": request(ENDED, 0, 1), "flush-not-asked": request(FLUSHED, 1)}


@pytest.mark.parametrize("name", NOT_PERMITTED)
def test_a_request_that_is_not_permitted_ends_the_gate(net, stand_in, name):
    answer, notes = give_order(net, stand_in, "request", NOT_PERMITTED[name])
    assert answer == "reset" and "not permitted" in notes
    assert net.records("net.refused") == []


def test_a_gate_that_asks_and_never_listens_is_ended(net, stand_in):
    answer, notes = give_order(net, stand_in, "flood", request(LOOKUP, name=b"localhost"))
    assert answer == "reset" and "stopped reading" in notes


@pytest.mark.parametrize("flags", [FLAGS, pytest.param(
    ("--auto", "--open-network", "--host-port", str(ALLOWED)),
    marks=pytest.mark.skipif(not HAS_TUN, reason="this user cannot open /dev/net/tun"))], ids=["gate", "open"])
def test_the_gate_is_confined_and_alone_holds_the_connections(net, flags):
    clients = net.lab.serve(ALLOWED, greet, "127.0.0.1")
    with net.mcp(*flags, env={"FAKE_TOKEN": "fake"}) as mcp:
        job = mcp.call("terminal", command=f"cat </dev/tcp/127.0.0.1/{ALLOWED}", background=True)["job_id"]
        assert mcp.call("job", action="read", id=job, wait=60)["text"].count("hello") == 1
        gate, supervisor = Path(f"/proc/{gate_of(mcp.process)}"), Path(f"/proc/{mcp.process.pid}")
        status = dict(line.split(":\t") for line in (gate / "status").read_text().splitlines() if ":\t" in line)
        assert {int(status["Cap" + kind], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        [mount] = (gate / "mounts").read_text().splitlines()
        assert mount.startswith("tmpfs / tmpfs ro,")
        assert "host:" in (supervisor / "net/dev").read_text() and "host:" not in (gate / "net/dev").read_text()
        assert "Max address space         unlimited" not in (gate / "limits").read_text()

        [inode] = [row[9] for row in map(str.split, (supervisor / "net/tcp").read_text().splitlines())
                   if row[1].endswith(f":{clients[0][1]:04X}")]

        def holds(process):
            return f"socket:[{inode}]" in map(os.path.basename, map(os.path.realpath, (process / "fd").iterdir()))

        if IS_ROOT:
            assert (gate / "environ").read_bytes() == b"" and list((gate / "root").iterdir()) == []
            assert holds(gate) and eventually(lambda: not holds(supervisor), "the supervisor to close its copy")
        else:
            # The kernel gives root the files of a process that is not dumpable.
            assert (gate / "environ").stat().st_uid != os.geteuid()
    assert not gate.exists()


def test_the_parsers_are_not_in_the_supervisor():
    def parsers(name):
        symbols = subprocess.check_output(["nm", "--just-symbols", BUILD / name], text=True).split()
        return {"dns_parse", "hello_read", "http_read"} & set(symbols)
    assert (len(parsers("stile-gate")), parsers("stile")) == (3, set())


def test_the_gate_dies_with_the_supervisor(net):
    with net.start("run", *FLAGS, "-c", "eval 'echo; sleep 600'") as process:
        assert process.stdout.readline() == "\n"
        gate = gate_of(process)
        pidfd = os.pidfd_open(gate)
        try:
            # Stopped, it cannot act on the end of its socket.
            signal.pidfd_send_signal(pidfd, signal.SIGSTOP)
            eventually(lambda: "(stopped)" in Path(f"/proc/{gate}/status").read_text(), "the gate to stop")
            process.kill()
            eventually(lambda: not is_alive(gate), "the gate to die")
        finally:
            if is_alive(gate):
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
            os.close(pidfd)


def test_a_gate_that_dies_resets_its_connections_and_is_not_restarted(net):
    endings = []

    def hold(stream):
        stream.sendall(b"hello")
        try:
            read_all(stream)
            endings.append("clean")
        except ConnectionResetError:
            endings.append("reset")

    clients = [net.lab.serve(22, hold), net.lab.serve(ALLOWED, greet, "127.0.0.1")]
    with net.mcp(*FLAGS) as mcp:
        holding = mcp.start("terminal", command=python("""
            stream = socket.create_connection(("a.lab.test", 22))
            open("address", "w").write(stream.getpeername()[0])
            os.mkdir(stream.recv(5))
            read_all(stream)
        """))
        eventually((net.ws / "hello").exists, "the connection")
        os.kill(gate_of(mcp.process), signal.SIGKILL)
        result = mcp.result(holding)
        assert "ConnectionResetError" in result["stderr"] and eventually(lambda: endings) == ["reset"]
        assert "stile-gate ended with signal 9" in result["notes"][0]

        result = mcp.call("terminal", command=python(f"""
            print(exchange("a.lab.test", 22), exchange(open("address").read(), 22), exchange("127.0.0.1", {ALLOWED}))
        """))
        assert result["stdout"] == "unresolved Connection refused Connection refused\n"
        assert "The network is down" in result["notes"][0]
        assert "stile-gate" not in children(mcp.process.pid).values()
    assert list(map(len, clients)) == [1, 0] and "signal 9" in net.records("net.failed")[0]["reason"]


@pytest.mark.parametrize("gate, words", [
    (None, "stile-gate is neither in"), ("not a program", "Exec format error"),
    ("#!/bin/sh\nexit 3", "ended with status 3 before it reported"),
    ("#!/bin/sh\necho ready >&3; exec sleep 600", "sent something else")])
def test_a_missing_or_broken_gate_keeps_the_command_from_starting(net, gate, words):
    wrapper = beside(net, gate)
    assert words in net.assert_never_ran(*FLAGS, wrapper=wrapper)
    doctor = net.stile("doctor", *FLAGS, wrapper=wrapper)
    assert doctor.returncode == 1 and words in " ".join(doctor.stdout.split())


@pytest.mark.parametrize("call, first_argument, step", [
    ("setns", None, "leave the host's network"), ("unshare", None, "leave the host's file system"),
    ("pivot_root", None, "leave the host's file system"), ("umount2", None, "leave the host's file system"),
    ("prctl", PR_CAPBSET_DROP, "drop its capabilities"), ("capset", None, "drop its capabilities"),
    ("prctl", PR_SET_NO_NEW_PRIVS, "set no_new_privs"), ("prctl", PR_SET_DUMPABLE, "make itself undumpable"),
    ("prctl", PR_SET_PDEATHSIG, "arrange to die with stile"), ("seccomp", None, "load its seccomp filter")])
def test_a_step_of_confinement_that_fails_is_named(net, call, first_argument, step):
    gate = f"#!/bin/sh\nexec {' '.join(map(str, denying(call, errno.EPERM, first_argument)))} {BUILD}/stile-gate"
    reason = net.assert_never_ran(*FLAGS, wrapper=beside(net, gate))
    assert f"start stile-gate: it cannot {step}: Operation not permitted" in reason
