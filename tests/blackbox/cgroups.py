"""Sees the cgroups that a test's own runs of stile make, on either cgroup version."""
import os
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import eventually

MOUNT = Path("/sys/fs/cgroup")
IS_V2 = (MOUNT / "cgroup.controllers").exists()
only_v1 = pytest.mark.skipif(IS_V2, reason="about cgroup v1; tests/guest has the counterpart for v2")


def folders_of(pid):
    """The folder of each of a process's memory, pids and cpu cgroups."""
    folders = {}
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        for controller in ("memory", "pids", "cpu"):
            if IS_V2 or controller in names.split(","):
                folders[controller] = MOUNT / names / path.lstrip("/")
    return folders


def stile_cgroups(top):
    # os.walk passes over a folder that vanishes meanwhile.
    return {Path(folder) for folder, _, _ in os.walk(top) if Path(folder).name.startswith("stile-")}


class Pen:
    """On v1, cgroups of the test's own, which `wrapper` starts stile in: no other run sweeps or adds to them.
    On v2 systemd chooses the place, so whatever has appeared since the test began counts."""

    def __init__(self):
        name = f"pen.{uuid.uuid4().hex}"
        self.folders = {} if IS_V2 else {controller: own / name for controller, own in folders_of("self").items()}
        self.before = stile_cgroups(MOUNT) if IS_V2 else set()
        for folder in self.folders.values():
            folder.mkdir()
        joins = "".join(f'echo 0 >"${number}/tasks" && ' for number in range(1, len(self.folders) + 1))
        self.wrapper = ["sh", "-c", f'{joins}shift {len(self.folders)} && exec "$@"', "sh", *self.folders.values()]

    def made(self):
        return set().union(*map(stile_cgroups, self.folders.values() or [MOUNT])) - self.before

    def units(self):
        if not IS_V2 or not Path("/run/systemd/system").exists():
            return set()
        command = ["systemctl", "--user" if os.geteuid() else "--system", "list-units", "--all", "--plain", "stile-*"]
        listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
        return {word for word in listed if word.startswith("stile-")} - {folder.name for folder in self.before}

    def assert_empty(self):
        if IS_V2:
            eventually(lambda: not self.made() and not self.units(), "systemd to collect the scope")
        assert not self.made()

    def close(self):
        def remove(top):
            subprocess.run(["find", top, "-depth", "-type", "d", "-delete"], stderr=subprocess.DEVNULL)
            return not top.exists()

        for folder in self.folders.values():
            eventually(lambda: remove(folder), f"{folder} to empty")
