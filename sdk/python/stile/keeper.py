"""The session's process, and the messages to and from it. src/mcp/keeper.h has the protocol."""
import base64
import itertools
import json
import os
import queue
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .errors import Invalid, SandboxFailed

Message = dict[str, Any]
# Gets each message for one request. The last is its response, or None if the session ended first.
Listener = Callable[[Message | None], object]

PACKAGE = Path(__file__).resolve().parent
CARRIED = "program/bin/stile"
CAPABILITY = "stile/keeper-1"
INPUT_PIECE = 1 << 20
READ_PIECE = 1 << 16
END_PATIENCE = 30
OWN_TURN = 0, 0


def find_program(workspace: Path) -> str:
    """The stile that came with this package, or else one on PATH that a command could not have put there."""
    own = [PACKAGE / CARRIED]
    if PACKAGE.parts[-3:] == ("sdk", "python", "stile"):
        own.append(PACKAGE.parents[2] / "build/stile")
    if found := os.environ.get("STILE_PROGRAM") or next((str(one) for one in own if one.exists()), None):
        return found
    folders = [one for one in os.get_exec_path()
               if os.path.isabs(one) and not Path(one).resolve().is_relative_to(workspace)]
    found = shutil.which("stile", path=os.pathsep.join(folders))
    if not found:
        raise SandboxFailed("there is no stile on PATH outside the workspace. Install it, or set STILE_PROGRAM")
    return found


def become_program() -> None:
    """The wheel's `stile` command. Python ignores these two signals, and commands must not inherit that."""
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(PACKAGE / CARRIED, sys.argv)


def as_text(value: Any) -> str:
    text = os.fspath(value)
    if not isinstance(text, str):
        raise TypeError("arguments and paths must be text, not bytes")
    return text


ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=as_text)
DECODER = json.JSONDecoder()


def encode(value: object) -> bytes:
    try:
        return ENCODER.encode(value).encode() + b"\n"
    except ValueError as error:
        raise Invalid(f"arguments must be UTF-8 text and finite numbers: {error}") from None


def greeting() -> Message:
    return {"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}, "experimental": {CAPABILITY: {}}},
            "clientInfo": {"name": "stile for Python", "version": "0.1.0"}}


class Keeper:
    """Any thread may send. One at a time has the turn to read: a caller that waits alone, or else the keeper's own."""

    def __init__(self, workspace: Path, policy: Mapping[str, Any], flags: Sequence[str],
                 environ: Mapping[str, str] | None) -> None:
        self._listeners: dict[int, Listener] = {}
        self._ids = itertools.count(1)
        self._send_lock = threading.Lock()
        self._sender: int | None = None  # the thread that holds it
        self._unsent: list[bytes] = []  # what a signal handler in that thread has to say
        self._lock = threading.RLock()
        self._ended = self._is_hung_up = False
        self._turn: tuple[int, int] | None = None  # OWN_TURN, or a caller's thread and request
        self._turns: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._parent = os.getpid()
        self._last_words = ""
        command = [find_program(workspace), "mcp", "-C", str(workspace), "--policy"]
        text = encode({"version": 1, **policy})
        self._socket, theirs = socket.socketpair()
        self._errors = tempfile.TemporaryFile()
        with theirs, tempfile.TemporaryFile(buffering=0) as file:
            file.write(text)
            try:
                # A session of its own: Ctrl-C at the terminal is the caller's to handle.
                self._process = subprocess.Popen(
                    [*command, f"/dev/fd/{file.fileno()}", *flags], stdin=theirs.fileno(), stdout=theirs.fileno(),
                    stderr=self._errors, pass_fds=[file.fileno()], env=environ, start_new_session=True)
            except OSError as error:
                self._socket.close()
                self._errors.close()
                raise SandboxFailed(f"cannot run {command[0]}: {error.strerror}") from None
        self._reader = threading.Thread(target=self._read, name="stile", daemon=True)
        self._reader.start()

    def request(self, method: str, params: Message, listener: Listener, data: bytes = b"", waits: bool = False) -> int:
        """A caller that `waits` calls `attend` next."""
        if os.getpid() != self._parent:
            raise SandboxFailed("the session belongs to the process that opened it")
        number = next(self._ids)
        line = encode({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        with self._lock:
            if self._ended:
                raise self.failure()
            if threading.get_ident() in (self._sender, self._turn and self._turn[0]):
                raise RuntimeError("a signal handler cannot make a call while its thread waits for another")
            self._listeners[number] = listener
            if not waits:
                self._have_read()
        self._send(line, data)
        return number

    def attend(self, number: int) -> None:
        """Makes sure that the request's messages are read. Reading them here spares a switch of threads."""
        mine = threading.get_ident(), number
        try:
            with self._lock:
                if not self._turn and os.getpid() == self._parent:
                    self._turn = mine
            while self._turn == mine and self._read_own(number):
                pass
        except (OSError, ValueError):
            pass  # the keeper's thread meets it too
        finally:
            self._pass_turn(mine)

    def cancel(self, number: int) -> None:
        self._send(encode({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": number}}))

    def answer(self, question: Message, content: Message | None) -> None:
        """Without content, there is nobody to ask."""
        body: Message = {"result": {"action": "accept", "content": content}} if content else {
            "error": {"code": -32601, "message": "there is no approver"}}
        self._send(encode({"jsonrpc": "2.0", "id": question["id"], **body}))

    def failure(self) -> SandboxFailed:
        return SandboxFailed(self._last_words or "the session has ended")

    def close(self) -> None:
        if os.getpid() == self._parent:
            self._hang_up()
            if self._sender != threading.get_ident():
                self._reader.join()

    def _hang_up(self) -> None:
        with self._lock:
            if not self._ended:
                self._socket.shutdown(socket.SHUT_RDWR)
            # Whoever has the turn: a signal handler may be closing the session in that caller's thread.
            self._is_hung_up, self._turn = True, None
            self._have_read()

    def _have_read(self) -> None:
        """With the lock held."""
        if not self._turn:
            self._turn = OWN_TURN
            self._turns.put(None)

    def _pass_turn(self, holder: tuple[int, int]) -> None:
        with self._lock:
            if self._turn == holder:
                self._turn = None
            if self._listeners or self._is_hung_up:
                self._have_read()

    def _send(self, line: bytes, data: bytes = b"") -> None:
        if os.getpid() != self._parent:
            return
        if self._sender == threading.get_ident():
            self._unsent.append(line)
            return
        with self._send_lock:
            try:
                self._sender = threading.get_ident()
                for start in range(0, len(data), INPUT_PIECE):
                    self._socket.sendall(b'{"jsonrpc":"2.0","method":"stile/input","params":{"data":"%b"}}\n'
                                         % base64.b64encode(data[start:start + INPUT_PIECE]), socket.MSG_NOSIGNAL)
                self._socket.sendall(line, socket.MSG_NOSIGNAL)
                while self._unsent:
                    self._socket.sendall(self._unsent.pop(), socket.MSG_NOSIGNAL)
            except BaseException as error:
                # After part of a message nothing could be understood. The reader tells whoever waits.
                self._hang_up()
                if not isinstance(error, OSError):
                    raise
            finally:
                self._sender = None

    def _deliver(self, line: bytes | bytearray) -> Message:
        message: Message = DECODER.raw_decode(line.decode())[0]
        is_response = "method" not in message
        if listener := self._listeners.get(message["id"] if is_response else message["params"].get("call")):
            listener(message)
        if is_response:
            self._listeners.pop(message["id"], None)
        return message

    def _read_own(self, number: int) -> bool:
        """Returns whether to go on. Ctrl-C can end this anywhere, so a line is delivered before it is taken."""
        if number not in self._listeners:
            return False
        *lines, _ = self._socket.recv(READ_PIECE, socket.MSG_PEEK).split(b"\n", 1)
        if not lines or len(self._listeners) > 1:
            return False
        message = self._deliver(lines[0])
        self._socket.recv(len(lines[0]) + 1, socket.MSG_WAITALL)
        return message.get("method") == "stile/output"

    def _read(self) -> None:
        unread = bytearray()
        try:
            self._turns.get()
            while piece := self._socket.recv(READ_PIECE):
                unread += piece
                if b"\n" in piece:
                    *lines, unread = unread.split(b"\n")
                    for line in lines:
                        self._deliver(line)
                if not unread and not self._listeners:
                    self._pass_turn(OWN_TURN)
                    self._turns.get()
        except (OSError, ValueError):
            pass  # the process has ended, perhaps in the middle of a line
        finally:
            self._end()

    def _end(self) -> None:
        self._hang_up()
        try:
            self._process.wait(END_PATIENCE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        words = os.pread(self._errors.fileno(), 4096, 0).decode(errors="replace")
        self._last_words = re.sub(r"^stile: |/dev/fd/\d+: ", "", words.strip())
        with self._send_lock, self._lock:
            self._ended = True
            self._socket.close()
            self._errors.close()
        for listener in list(self._listeners.values()):
            listener(None)
