"""Shared by the tests of protected paths and of git:write."""
import json
import os
import select
import shlex
import subprocess

import pytest

from harness import PATIENCE, WITHOUT_NAMESPACES, beneath, need, without_waiver

TOOLS = "/opt/stile-test-tools/bin"
REPO = "git init -q; echo one >a; git add a; git commit -qm first"
WRITE = ("--auto", "--revoke", "git:write")
GRANT = ("--auto", "--grant", "git:write")
FLAGS = {"one-shot": (), "indexed": ("--checkpoint",), "mediated": ("--mediate",)}
WAYS = pytest.mark.parametrize("flags", FLAGS.values(), ids=FLAGS)
# While a lock is held, nothing crosses until the call ends.
HOLD, RELEASE = "touch .git/hold.lock", "rm .git/hold.lock"


def opaque(script):
    """The same script, in a form that the classifier cannot judge: only the sandbox stands in its way."""
    return f'script={shlex.quote(script)}; eval "$script"'


def notes(result):
    return "\n".join(result["notes"])


def plant(box, path):
    return f"mkdir -p $(dirname {path}); printf '#!/bin/sh\\ntouch {box.top}/tripped\\n' >{path}; chmod +x {path}"


def trips(box, use):
    box.host(f"({use}) || true")
    tripped = (box.top / "tripped").exists()
    (box.top / "tripped").unlink(missing_ok=True)
    return tripped


def snapshot(box):
    return {path: (path.lstat().st_mode, os.readlink(path) if path.is_symlink() else path.read_bytes())
            for path in beneath(box.top) if box.state not in path.parents and (path.is_symlink() or path.is_file())}


def denied(box, attempts, *flags, mode=WRITE):
    """Asserts that each of the commands fails in a call that may write. Without namespaces every call has the mediator,
    which lets an edit seem to succeed. There it asserts that no file of the host's has changed."""
    script = "\n".join(f"({attempt}) 2>/dev/null && echo {number}" for number, attempt in enumerate(attempts))
    before = WITHOUT_NAMESPACES and snapshot(box)
    output = box.out(opaque(script + "\ntrue"), *mode, *flags)
    if WITHOUT_NAMESPACES:
        after = snapshot(box)
        assert [path for path in before if after.get(path) != before[path]] == []
        for path in held(box):
            assert box.stile("held", "drop", path).returncode == 0
        return
    assert [attempts[int(number)] for number in output.split()] == []


def kept(box, text):
    """The files that were set aside in the state folder and hold the text."""
    files = [path for folder in beneath(box.state, "aside") for path in beneath(folder) if path.is_file()]
    return [path for path in files if text.encode() in path.read_bytes()]


def held(box, text=""):
    """The held edits whose diff has the text, by path, as `stile held` lists them."""
    done = box.stile("held", "--json")
    assert done.returncode == 0, done.stderr
    return {edit["path"]: edit for edit in map(json.loads, done.stdout.splitlines()) if text in edit["diff"]}


class Paused:
    """A call that runs one script, waits for the test, and then runs another."""

    def __init__(self, box, before, after, *flags, **options):
        script = f"set -e\n{before}\necho paused; read -r\n{after}"
        self.process = box.start("run", *flags, "-c", opaque(script), stdin=subprocess.PIPE, **options)

    def __enter__(self):
        ready = select.select([self.process.stdout], [], [], PATIENCE)[0]
        if not ready or os.read(self.process.stdout.fileno(), 7) != b"paused\n":
            self.process.kill()
            raise AssertionError(self.process.communicate())
        return self

    def wait(self):
        """Status, output and errors, without letting the call go on."""
        status = self.process.wait(PATIENCE)
        return status, self.process.stdout.read(), without_waiver(self.process.stderr.read())

    def resume(self):
        self.process.stdin.write("\n")
        self.process.stdin.flush()
        return self.wait()

    def kill(self):
        self.process.kill()
        self.wait()

    def __exit__(self, *_):
        self.process.kill()
        self.process.__exit__(None, None, None)


def use_current_git(box):
    """Puts the git of scripts/setup-tools first on PATH."""
    need(os.path.exists(f"{TOOLS}/git"), "a current git, from scripts/setup-tools")
    box.env["PATH"] = f"{TOOLS}:{box.env['PATH']}"
