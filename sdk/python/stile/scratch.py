"""A session in a folder of its own, which has its workspace and its state and goes with it."""
import contextlib
import fcntl
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .errors import SandboxFailed
from .keeper import find_program
from .session import Session


def remove(folder: Path) -> None:
    """A command may have left a folder that its owner cannot enter, or a tree too deep for shutil."""
    subprocess.run(["/bin/sh", "-c", 'rm -rf "$0" || { chmod -R u+rwX "$0"; rm -rf "$0"; }', folder],
                   stderr=subprocess.DEVNULL, check=False)


@contextlib.contextmanager
def locked(folder: Path, flags: int = 0) -> Iterator[None]:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(fd)


def open_root() -> Path:
    root = Path(tempfile.gettempdir()).resolve() / f"stile-scratch-{os.geteuid()}"
    root.mkdir(mode=0o700, exist_ok=True)
    if root.is_symlink() or root.stat().st_uid != os.geteuid() or root.stat().st_mode & 0o077:
        raise SandboxFailed(f"{root} is not this user's alone. Remove it, or set TMPDIR")
    return root


class ScratchSession(Session):
    """A folder is locked while it is in use. Each new session removes those whose process was killed."""

    def __init__(self, **settings: Any) -> None:
        self._opener = os.getpid()
        root = open_root()
        with contextlib.ExitStack() as undo:
            with locked(root):
                for other in root.iterdir():
                    with contextlib.suppress(BlockingIOError, FileNotFoundError), locked(other, fcntl.LOCK_NB):
                        remove(other)
                folder = Path(tempfile.mkdtemp(dir=root))
                undo.enter_context(locked(folder))
            undo.callback(remove, folder)
            self._workspace = folder / "workspace"
            self._workspace.mkdir()
            self._environ = {**os.environ, "XDG_STATE_HOME": str(folder / "state")}
            self._undo = contextlib.ExitStack()
            super().__init__(self._workspace, environ=self._environ, **settings)
            self._undo = undo.pop_all()

    def _as_operator(self, *words: str) -> list[bytes]:
        done = subprocess.run([find_program(self._workspace), *words], cwd=self._workspace, env=self._environ,
                              stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode:
            raise SandboxFailed(done.stderr.decode(errors="replace").strip())
        return done.stdout.splitlines()

    def audit(self) -> list[dict[str, Any]]:
        """The records so far, checked against their chain."""
        return [json.loads(line) for line in self._as_operator("log", "--json")]

    def apply_held(self) -> None:
        """For files that the program itself has put there. No tool of the host's looks in this workspace."""
        for line in self._as_operator("held", "--json"):
            self._as_operator("held", "apply", f"./{json.loads(line)['path']}")

    def close(self) -> None:
        if os.getpid() != self._opener:
            return
        with self._undo:
            super().close()
