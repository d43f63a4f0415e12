"""stile on a terminal of its own, as an operator would run it."""
import fcntl
import os
import select
import struct
import termios
import time

from harness import PATIENCE


class Terminal:
    def __init__(self, box, *args, **options):
        self.master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.settings = termios.tcgetattr(slave)
        self.screen = ""
        self._seen = 0
        self._slave = slave
        streams = {"stdin": slave, "stdout": slave, "stderr": slave, **options}
        self.process = box.start(*args, preexec_fn=lambda: fcntl.ioctl(slave, termios.TIOCSCTTY, 0), **streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        os.close(self.master)
        os.close(self._slave)

    def _read(self):
        if not select.select([self.master], [], [], 0.05)[0]:
            return False
        self.screen += os.read(self.master, 65536).decode(errors="replace")
        return True

    def expect(self, text):
        """Waits for text that comes after whatever was last expected."""
        deadline = time.monotonic() + PATIENCE
        while (found := self.screen.find(text, self._seen)) < 0:
            assert time.monotonic() < deadline, f"no {text!r} in {self.screen!r}"
            self._read()
        self._seen = found + len(text)

    def type(self, text):
        os.write(self.master, text.encode())

    def wait(self):
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None:
            assert time.monotonic() < deadline, f"still running after {self.screen!r}"
            self._read()
        while self._read():
            pass
        return self.process.returncode
