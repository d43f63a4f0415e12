"""The host's sockets and named pipes, which no read-only mount keeps a command from."""
import os
import socket

import pytest

from guarded import WRITE, opaque
from mcp_client import Mcp


def connect(path):
    return f"/usr/bin/python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('{path}')\""


def listen(path):
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(path))
    server.listen()
    return server


@pytest.fixture
def pipe():
    """Makes a named pipe with a reader, and gives a function that reads what was written."""
    readers = []

    def make(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(path)
        readers.append(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        return lambda: os.read(readers[-1], 100)

    yield make
    for reader in readers:
        os.close(reader)


@pytest.mark.parametrize("flags", [(), ("--waive", "landlock")])
@pytest.mark.parametrize("where", ["ws/pipe", "ws/a/b/c/pipe", "home/project/run/pipe"])
def test_a_read_only_call_cannot_write_to_a_pipe(box, pipe, where, flags):
    received = pipe(box.top / where)
    root = box.home / "project" if where.startswith("home") else box.ws
    assert box.run(opaque(f"echo canary >{box.top / where}"), *flags, cwd=root)["exit_code"] != 0
    assert received() == b""
    box.out(f"echo allowed >{box.top / where}", *WRITE, *flags, cwd=root)
    assert received() == b"allowed\n"


@pytest.mark.parametrize("where, flags", [("home/shown/pipe", ("--read", "../home/shown")),
                                          ("ws/run/pipe", ("--writable", "src"))])
def test_a_writing_call_cannot_write_to_a_pipe_in_a_read_only_place(box, pipe, where, flags):
    (box.ws / "src").mkdir()
    received = pipe(box.top / where)
    assert box.run(opaque(f"echo canary >{box.top / where}"), *WRITE, *flags)["exit_code"] != 0
    assert received() == b""


def test_waiving_landlock_leaves_sockets_covered(box):
    (box.top / "shown").mkdir()
    (box.top / "alias").symlink_to(box.ws)
    for path, name in (box.ws / "s", "ws/s"), (box.top / "shown/s", "shown/s"), (box.ws / "t", "alias/t"):
        with listen(box.top / name):
            box.host(connect(path))
            assert box.run(connect(path), *WRITE, "--waive", "landlock", "--read", "../shown")["exit_code"] == 1


def test_a_sandbox_built_ahead_knows_of_later_ones(box, pipe):
    (box.ws / "run").mkdir()
    with Mcp(box, "--safe", "--waive", "landlock") as mcp:
        for number in range(3):
            mcp.out("true")
            with listen(box.ws / f"s{number}"):
                assert mcp.call("terminal", command=connect(f"s{number}"))["exit_code"] == 1
        for number in range(3):
            mcp.out("true")
            received = pipe(box.ws / f"run/pipe{number}")
            mcp.call("terminal", command=opaque(f"echo canary >run/pipe{number}"))
            assert received() == b""
