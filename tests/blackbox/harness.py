"""A scratch HOME and workspace around the built stile. STILE_BUILD names the build folder."""
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("STILE_BUILD", SOURCE / "build")).resolve()
STILE = str(BUILD / "stile")
IS_ROOT = os.geteuid() == 0
IN_GUEST = "STILE_GUEST" in os.environ
# Set by `scripts/test --no-namespaces`: each stile then waives them, under the refusals of a default container.
WITHOUT_NAMESPACES = "STILE_WITHOUT_NAMESPACES" in os.environ
TAKES_POLICY = {"run", "call", "mcp", "agent", "claude", "codex", "gemini", "opencode", "doctor",
                "selftest", "calibrate"}
CLOCK_OF_FILES = 5  # CLOCK_REALTIME_COARSE
# Emulated guests and sanitizers are slow. No test asserts on speed: this only ends a hang.
PATIENCE = float(os.environ.get("STILE_PATIENCE", "60"))


def program(name):
    """A static program built from tests/programs."""
    return str(BUILD / "tests" / name)


def is_sanitized():
    return b"__asan_init" in Path(STILE).read_bytes()


def need(condition, why):
    """Skips the test where a mechanism or tool is missing, and fails it in CI."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {why}")


def eventually(check, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (value := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def beneath(top, pattern="*"):
    """The paths at any depth whose end fits the pattern. A running stile removes folders of its own at any moment:
    os.walk passes over one that has gone, where pathlib's recursive glob raises an error."""
    paths = (Path(folder, name) for folder, folders, files in os.walk(top) for name in folders + files)
    return [path for path in paths if path.relative_to(top).match(pattern)]


def stile_command(args):
    words = list(map(str, args))
    if not WITHOUT_NAMESPACES:
        return [STILE, *words]
    place = 3 if words[:2] == ["session", "start"] else 1 if words and words[0] in TAKES_POLICY else None
    if place and "--session" not in words:
        words[place:place] = "--waive", "namespaces"
    return [program("like_container"), STILE, *words]


def without_waiver(errors):
    note = "stile: note: waived: namespaces\n" if WITHOUT_NAMESPACES else ""
    return errors.replace(note, "") if isinstance(errors, str) else errors.replace(note.encode(), b"")


class Box:
    def __init__(self, top):
        self.top = top
        self.home = top / "home"
        self.ws = top / "ws"
        self.state = self.home / ".local/state/stile"
        self.home.mkdir()
        self.ws.mkdir()
        (self.home / ".gitconfig").write_text(
            "[user]\nname = Fake Dev\nemail = dev@example.invalid\n[init]\ndefaultBranch = main\n")
        self.env = {"HOME": str(self.home), "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "LANG": "C.UTF-8"}
        for name in ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "ASAN_OPTIONS", "UBSAN_OPTIONS"):
            if name in os.environ:
                self.env[name] = os.environ[name]

    def _options(self, options):
        # A session of its own, so that stile has no terminal to ask on unless the test gives it one.
        defaults = {"cwd": self.ws, "text": True, "start_new_session": True}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        return {**defaults, **options, "env": {**self.env, **options.get("env", {})}}

    def stile(self, *args, wrapper=(), **options):
        """Runs stile to its end, behind `wrapper` if there is one."""
        command = [*map(str, wrapper), *stile_command(args)]
        done = subprocess.run(command, capture_output=True, timeout=PATIENCE, **self._options(options))
        done.stderr = without_waiver(done.stderr)
        return done

    def start(self, *args, wrapper=(), **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*map(str, wrapper), *stile_command(args)], **self._options({**pipes, **options}))

    def _result(self, done):
        assert done.stdout.startswith("{"), f"status {done.returncode}: {done.stderr}"
        return json.loads(done.stdout)

    def run(self, script, *flags, **options):
        """The result object of `stile run --json -c SCRIPT`."""
        return self._result(self.stile("run", "--json", *flags, "-c", script, **options))

    def out(self, script, *flags, **options):
        """The output of a script that must succeed."""
        result = self.run(script, *flags, **options)
        assert (result["status"], result["exit_code"]) == ("ok", 0), result
        return result["stdout"]

    def call(self, tool, arguments, *flags, **options):
        """The result object of `stile call`."""
        return self._result(self.stile("call", *flags, tool, "-", input=json.dumps(arguments), **options))

    def host(self, script, **options):
        """The output of a script run unconfined in the workspace."""
        done = subprocess.run(["bash", "-ec", script], capture_output=True, timeout=PATIENCE, **self._options(options))
        assert done.returncode == 0, done.stderr
        # stile takes what changed in the same tick of the files' clock as a call's start for that call's work.
        ended = time.time()
        while time.clock_gettime(CLOCK_OF_FILES) < ended:
            time.sleep(0.0005)
        return done.stdout

    def policy(self, **settings):
        """Writes a policy file outside the workspace, and gives the flags that load it."""
        path = self.top / "policy.json"
        path.write_text(json.dumps({"version": 1, **settings}))
        return "--policy", str(path)


def denying(call, code, first_argument=None):
    """A wrapper under which one system call fails, for every first argument or for one."""
    return [program("deny_call"), call, int(code), *([] if first_argument is None else [first_argument]), "--"]


def in_mount_namespace(setup):
    """A wrapper that changes the mounts that stile sees, in a namespace of its own, and keeps the uid."""
    script = f'{setup}\nexec "$@"'
    if IS_ROOT:
        return ["unshare", "-m", "bash", "-ec", script, "-"]
    return ["unshare", "-rm", "bash", "-ec", script, "-",
            "unshare", f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}"]


def processes_with(word):
    """The ids of living processes that have this word on their command line."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if word.encode() in Path(f"/proc/{pid}/cmdline").read_bytes():
                found.append(int(pid))
        except OSError:
            pass
    return found
