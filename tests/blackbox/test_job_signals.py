"""Jobs on a pty, Ctrl-C, and the time that a job gets to end."""
import pytest

from harness import eventually
from mcp_client import Mcp


class Job:
    def __init__(self, mcp, command, **more):
        result = mcp.call("terminal", command=command, background=True, **more)
        self.mcp, self.id, self.said = mcp, result["job_id"], result["stdout"]

    def do(self, action, **more):
        result = self.mcp.call("job", action=action, id=self.id, **more)
        assert result["status"] == "ok", result
        self.said += result["stdout"]
        return result

    def expect(self, text):
        eventually(lambda: text in self.said or self.do("read", wait=1) and text in self.said)
        self.said = self.said.split(text, 1)[1]


@pytest.fixture
def mcp(box):
    with Mcp(box, "--auto") as session:
        yield session


def test_a_repl_takes_lines_ctrl_c_and_the_end_of_its_input(mcp):
    job = Job(mcp, "/usr/bin/python3 -q", pty=True)
    job.expect(">>> ")
    job.do("write", input="while not print(open('/dev/tty').isatty(), 6 * 7): __import__('time').sleep(1)\n\n", wait=1)
    assert job.said
    job.expect("True 42\n")
    job.do("interrupt")
    job.expect("KeyboardInterrupt\n>>> ")
    job.do("write", close_input=True)
    eventually(lambda: not job.do("read", wait=1)["running"])


@pytest.mark.parametrize("pty", [False, True])
def test_ctrl_c_reaches_the_program_behind_the_shell(mcp, pty):
    # Until bash waits for its child, Ctrl-C ends it at once, and the job with it.
    awaited = "until grep -q State:.S /proc/$PPID/status; do :; done"
    job = Job(mcp, f"true; sh -c 'trap \"echo caught; exit\" INT; {awaited}; echo up; while sleep 0.1; do :; done'; :",
              pty=pty)
    job.expect("up\n")
    job.do("interrupt")
    job.expect("caught\n")


@pytest.mark.parametrize("pty", [False, True])
def test_a_stopped_job_may_clean_up(box, mcp, pty):
    job = Job(mcp, "sh -c 'trap \"sleep 0.3; touch saved; exit\" TERM; echo up; sleep 600 & wait'; :", pty=pty)
    job.expect("up\n")
    assert job.do("stop", wait=50)["running"] is False and (box.ws / "saved").exists()


def test_a_line_that_the_terminal_would_cut_is_refused(mcp):
    job = Job(mcp, "stty -echo; echo up; head -n1 | wc -c; stty -icanon; echo raw; head -n1 | wc -c", pty=True)
    job.expect("up\n")
    job.do("write", input="y" * 4095)
    job.do("write", input="\x15" + "x" * 4000)
    refused = mcp.call("job", action="write", id=job.id, input="x" * 96 + "\n")
    assert refused["status"] == "invalid" and "nothing was sent" in refused["reason"]
    job.do("write", input="x" * 95 + "\n")
    job.expect("4096\nraw\n")
    job.do("write", input="x" * 9000 + "\n")
    job.expect("9001\n")


def test_a_job_that_will_not_end_is_killed(mcp):
    job = Job(mcp, "trap '' TERM; exec 9>/tmp/lock; flock 9; echo up; sleep 600", pty=True)
    job.expect("up\n")
    assert job.do("stop", wait=0.2)["running"] is False
    mcp.out("flock -n /tmp/lock true")


def test_an_interactive_shell_ends_when_it_is_stopped(box, mcp):
    job = Job(mcp, "PS1='ready ' bash --norc", pty=True)
    job.expect("ready ")
    job.do("write", input="trap 'touch saved' EXIT\n")
    job.expect("ready ")
    assert job.do("stop", wait=50)["running"] is False and (box.ws / "saved").exists()


def test_a_repl_saves_its_files_when_it_is_stopped(box, mcp):
    job = Job(mcp, "/usr/bin/python3 -q", pty=True)
    job.expect(">>> ")
    job.do("write", input="file = open('saved', 'w'); file.write('data') + 38\n")
    job.expect("42\n>>> ")
    assert job.do("stop", wait=50)["running"] is False and (box.ws / "saved").read_text() == "data"
