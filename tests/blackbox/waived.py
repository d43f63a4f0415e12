"""Shared by the tests of the backend without namespaces, which only `scripts/test --no-namespaces` collects."""
import shlex
import shutil
import subprocess
import textwrap

import pytest

from guarded import opaque
from harness import need, program

PRELUDE = """
import ctypes, errno, fcntl, os, signal, socket, sys
libc = ctypes.CDLL(None, use_errno=True)

def attempt(action, *arguments):
    try:
        action(*arguments)
        return "done"
    except OSError as error:
        return errno.errorcode[error.errno]

def call(*arguments):
    if libc.syscall(*[ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]) < 0:
        raise OSError(ctypes.get_errno(), "")
"""


def python(source):
    return "/usr/bin/python3 -c " + shlex.quote(PRELUDE + textwrap.dedent(source))


def succeeding(box, attempts, *flags, **options):
    """Those of the commands that exit with 0, in one call that may write."""
    script = "\n".join(f"({attempt}) >/dev/null 2>&1 && echo {number}" for number, attempt in enumerate(attempts))
    return [attempts[int(number)] for number in box.out(opaque(script + "\ntrue"), "--auto", *flags, **options).split()]


def race(box, kind, good, bad, rounds, *flags):
    """How often a call reached BAD, while another thread swapped the two."""
    shutil.copy(program("race_calls"), box.ws)
    reached = box.out(opaque(f"./race_calls {kind} {good} {bad} {rounds}"), "--auto", *flags).split()
    assert int(reached[0]) > 0
    return int(reached[1])


@pytest.fixture(name="kernel", params=["this", "ABI 2"])
def kernel_fixture(request):
    """Options for a Box, under which stile finds this kernel's Landlock, or that of Linux 6.1."""
    if request.param == "this":
        return {}
    need(shutil.which("strace"), "strace")
    older = ["strace", "-qq", "-o", "/dev/null", "-e", "trace=landlock_create_ruleset",
             "-e", "inject=landlock_create_ruleset:retval=2:when=1"]
    return {"wrapper": older, "env": {"ASAN_OPTIONS": "detect_leaks=0"}}


@pytest.fixture(name="bystander")
def bystander_fixture():
    """A process of the same user's, outside the sandbox."""
    with subprocess.Popen(["sleep", "1000"], env={"FAKE_KEY": "canary"}, start_new_session=True) as process:
        yield process
        process.kill()
