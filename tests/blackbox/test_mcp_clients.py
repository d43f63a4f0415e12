"""The official TypeScript clients. The scenarios are in tests/clients/drive.js."""
import os
import shutil
import subprocess

import pytest

from harness import PATIENCE, SOURCE, STILE, need

CLIENTS = SOURCE / "tests/clients"
pytestmark = pytest.mark.parametrize("client", ["sdk", "handshake", "stateless"])


def drive(box, client, scenario):
    node = shutil.which("node")
    need(node and (CLIENTS / "node_modules").is_dir(), "node and the MCP clients (scripts/setup)")
    done = subprocess.run([node, CLIENTS / "drive.js", client, scenario, STILE], cwd=box.ws, env=box.env, text=True,
                          capture_output=True, timeout=PATIENCE, start_new_session=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr


def test_a_whole_task_on_a_c_project(box, client):
    need(shutil.which("cc") and shutil.which("make") and shutil.which("rg"), "cc, make and ripgrep")
    shutil.copytree(CLIENTS / "greeter", box.ws, dirs_exist_ok=True)
    drive(box, client, "task")
    assert "Hello, world" in (box.ws / "src/greeter.c").read_text()
    assert os.access(box.ws / "greeter", os.X_OK)


def test_confirmation(box, client):
    drive(box, client, "confirm")


def test_progress_cancellation_and_errors(box, client):
    drive(box, client, "progress_and_cancel")


def test_debugging_in_gdb_as_a_job(box, client):
    need(shutil.which("gdb") and shutil.which("cc"), "gdb and cc")
    drive(box, client, "debug")


@pytest.mark.heavy
def test_reading_a_screenshot_that_a_command_made(box, client):
    need(shutil.which("chromium"), "chromium")
    drive(box, client, "screenshot")


def test_a_venv_stays_active_between_calls(box, client):
    drive(box, client, "venv")
