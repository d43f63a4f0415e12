"""A Box whose stile runs inside a Lab, and the servers and clients that the network tests share."""
import json
import os
import shlex
import socket
import textwrap

import pytest

from harness import PATIENCE, Box
from mcp_client import Mcp
from netlab import Lab

HAS_TUN = os.access("/dev/net/tun", os.R_OK | os.W_OK)
CLIENT_PRELUDE = f"""
import errno, os, socket, ssl, sys
socket.setdefaulttimeout({PATIENCE})

def read_all(stream):
    return b"".join(iter(lambda: stream.recv(1 << 16), b""))

def exchange(host, port, data=b""):
    "What the peer answers, or the name of the error."
    try:
        with socket.create_connection((host, port)) as stream:
            stream.sendall(data)
            stream.shutdown(socket.SHUT_WR)
            return read_all(stream).decode("latin-1")
    except socket.gaierror:
        return "unresolved"
    except OSError as error:
        return "reset" if error.errno in (errno.ECONNRESET, errno.ENOTCONN, errno.EPIPE) else error.strerror
"""


def python(source):
    """A shell command that runs the source, after CLIENT_PRELUDE."""
    return "python3 -c " + shlex.quote(CLIENT_PRELUDE + textwrap.dedent(source))


def read_all(stream):
    return b"".join(iter(lambda: stream.recv(1 << 16), b""))


def echo(stream):
    while data := stream.recv(1 << 16):
        stream.sendall(data)


def greet(stream):
    stream.sendall(b"hello")
    read_all(stream)


class NetworkedBox(Box):
    def __init__(self, box, lab):
        self.__dict__.update(box.__dict__)
        self.lab = lab

    def stile(self, *args, wrapper=(), **options):
        return super().stile(*args, wrapper=(*self.lab.wrapper, *wrapper), **options)

    def start(self, *args, wrapper=(), **options):
        return super().start(*args, wrapper=(*self.lab.wrapper, *wrapper), **options)

    def in_lab(self, script):
        """Like `host`, on the machine that stile runs on."""
        return self.host(shlex.join([*map(str, self.lab.wrapper), "bash", "-ec", script]))

    def mcp(self, *flags, **options):
        return Mcp(self, *flags, **options)

    def records(self, event):
        lines = self.stile("log", "--json").stdout.splitlines()
        return [record for record in map(json.loads, lines) if record["event"] == event]

    def connect(self, address, port):
        """A connection from the machine that stile runs on."""
        stream = self.lab.new_socket("host", socket.AF_INET6 if ":" in address else socket.AF_INET)
        stream.settimeout(PATIENCE)
        try:
            stream.connect((address, port))
        except OSError:
            stream.close()
            raise
        return stream

    def assert_never_ran(self, *flags, **options):
        """The reason for which a command was kept from starting."""
        result = self.run("touch marker", "--auto", "--grant", "network", *flags, **options)
        assert result["status"] == "failed", result
        assert not (self.ws / "marker").exists()
        return result["reason"]


@pytest.fixture(name="net")
def net_fixture(box):
    with Lab() as lab:
        yield NetworkedBox(box, lab)
