"""Job control under an interactive bash. Most tests also run unconfined, which shows what is right."""
import fcntl
import os
import re
import shutil
import signal
import struct
import termios
from pathlib import Path

import pytest

from harness import STILE, eventually, need, processes_with
from processes import children
from terminal import Terminal

CTRL_C, CTRL_Z = "\x03", "\x1a"
# The quotes keep the echo of a typed line from being taken for its output.
ECHOER = """sh -c 'echo "u"p; while read line; do echo "got $line"; done'"""
confined = pytest.mark.parametrize("shell", ["one-shot", "session"], indirect=True)


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


class Shell(Terminal):
    def __init__(self, box, prefix):
        # The wrapper ignores the path of stile, which follows it.
        super().__init__(box, wrapper=["sh", "-c", "exec bash --norc --noediting -ib"],
                         env={"PS1": "outer>", "TERM": "xterm", "LESSHISTFILE": "-"})
        self.prefix = prefix
        self.name = f"{box.top.name}-sleeper"
        self.sleeper = f"(exec -a {self.name} sleep 1000)"
        self.expect("outer>")

    def run(self, command):
        self.type(f"{self.prefix} {command}\n")

    def sleepers(self, count=1):
        def find():
            found = processes_with(f"{self.name}\0001000")
            return len(found) == count and found
        return eventually(find, "the sleepers")

    def job(self):
        """The process group that has the terminal, once it is not the shell's."""
        return eventually(lambda: (group := os.tcgetpgrp(self.master)) != self.process.pid and group, "a job")

    def modes(self):
        return termios.tcgetattr(self.master)

    def stopped(self):
        self.expect("Stopped")
        self.expect("outer>")

    def listed_as(self, text):
        """bash can leave out its notice of a job that stops just after `bg`, so it is asked."""
        def ask():
            start = len(self.screen)
            self.type('jobs -l; echo "li"sted\n')
            self.expect("listed\r")
            return text in self.screen[start:]
        eventually(ask, f"a job that is listed as {text}")

    def foreground(self):
        self.type("fg\n")
        group = self.job()
        eventually(lambda: state(group) != "T", "the job to go on")

    def raw(self):
        eventually(lambda: not self.modes()[3] & termios.ICANON, "raw mode")

    def status(self):
        self.type('echo "status=$?"=end\n')
        self.expect("=end\r\nstatus=")
        self.expect("=end")
        return int(re.findall(r"status=(\d+)=end", self.screen)[-1])

    def ended(self):
        self.expect("outer>")
        return self.status()


@pytest.fixture(params=["unconfined", "one-shot", "session"])
def shell(request, box):
    (box.ws / ".vscode").mkdir()
    (box.ws / ".vscode/settings.json").write_text("{}")
    if request.param == "session":
        assert box.stile("session", "start", "work", "--auto").returncode == 0
    prefix = {"unconfined": "", "one-shot": f"{STILE} run --auto", "session": f"{STILE} run --session work"}
    try:
        with Shell(box, prefix[request.param]) as made:
            yield made
    finally:
        if request.param == "session":
            box.stile("session", "stop", "work")


@pytest.mark.parametrize("rest", ["", "| cat", "2>&1 | cat"])
def test_ctrl_z_suspends_and_fg_resumes(shell, rest):
    shell.run(f"{ECHOER} {rest}")
    shell.expect("up\r\n")
    for word in "one", "two":
        shell.type(CTRL_Z)
        shell.stopped()
        assert shell.status() == 128 + signal.SIGTSTP
        shell.foreground()
        shell.type(word + "\n")
        shell.expect("got " + word)
    shell.type(CTRL_C)
    assert shell.ended() == 128 + signal.SIGINT


@pytest.mark.parametrize("rest", ["", "</dev/null >/dev/null 2>&1"])
@pytest.mark.parametrize("how", ["key", "signal"])
def test_a_whole_pipeline_stops_goes_on_in_the_background_and_can_be_killed(shell, how, rest):
    shell.run(f"bash -c '{shell.sleeper} | {shell.sleeper}' {rest}")
    sleepers = shell.sleepers(2)
    if how == "key":
        shell.type(CTRL_Z)
    else:
        os.killpg(shell.job(), signal.SIGTSTP)
    shell.stopped()
    eventually(lambda: [state(pid) for pid in sleepers] == ["T", "T"])
    shell.type("bg\n")
    eventually(lambda: [state(pid) for pid in sleepers] == ["S", "S"])
    shell.type("kill %1\n")
    eventually(lambda: not processes_with(f"{shell.name}\0001000"))


def test_a_script_that_runs_the_command_stops_with_it(box, shell):
    (box.ws / "script").write_text(f"{shell.prefix} {ECHOER}\necho after\n")
    shell.type("sh script\n")
    shell.expect("up\r\n")
    script = shell.job()
    command = int(box.host(f"pgrep -P {script}"))
    shell.type(CTRL_Z)
    shell.stopped()
    eventually(lambda: state(command) == "T")
    # As `bg` does, but in this order: a SIGCONT that reached the script last would discard the command's SIGTTIN.
    os.kill(script, signal.SIGCONT)
    os.kill(command, signal.SIGCONT)
    eventually(lambda: state(script) == state(command) == "T")
    shell.listed_as("Stopped")
    shell.foreground()
    shell.type("one\n")
    shell.expect("got one")


@pytest.mark.parametrize("name", ["STOP", "TSTP"])
def test_a_command_stops_itself(shell, name):
    shell.run(f"""sh -c 'echo "be"fore; kill -{name} $$; echo "af"ter; exit 7'""")
    shell.expect("before")
    shell.stopped()
    assert shell.status() == 128 + signal.Signals["SIG" + name] and "after" not in shell.screen
    shell.type("fg\n")
    shell.expect("after")
    assert shell.ended() == 7


def test_a_command_that_ignores_ctrl_z_goes_on(shell):
    shell.run(ECHOER.replace("'", """'trap "" TSTP; """, 1))
    shell.expect("up\r\n")
    shell.type(CTRL_Z + "one\n")
    shell.expect("got one")
    assert "Stopped" not in shell.screen


def suspend_a_full_screen_program(box, shell, name, command, leave):
    need(shutil.which(name), name)
    (box.ws / shell.name).write_text("content\n")
    before = shell.modes()
    shell.run(command.format(shell.name))
    for _ in range(2):
        shell.expect("\x1b[?1049h")
        shell.expect("content")
        shell.raw()
        # less misses a signal that comes just before it waits for a key.
        eventually(lambda: {state(pid) for pid in processes_with(shell.name)} == {"S"})
        shell.type(CTRL_Z)
        shell.expect("\x1b[?1049l")
        shell.stopped()
        assert shell.modes() == before
        shell.type("fg\n")
    shell.expect("content")
    shell.type(leave)
    assert shell.ended() == 0 and shell.modes() == before


@pytest.mark.parametrize("name, command, leave", [
    ("vim", "vim -u NONE -i NONE -n {}", ":q\r"), ("less", "less {}", "q")])
def test_a_full_screen_program_gives_the_screen_back_and_takes_it_again(box, shell, name, command, leave):
    suspend_a_full_screen_program(box, shell, name, command, leave)


@confined
def test_a_pager_may_stop_later_than_its_parent(box, shell):
    suspend_a_full_screen_program(box, shell, "less", "sh -c 'less {}; true'", "q")


def test_modes_and_size_that_changed_meanwhile_hold(shell):
    shell.run("sh -c 'kill -TSTP $$; stty size; stty -a'")
    shell.stopped()
    fcntl.ioctl(shell.master, termios.TIOCSWINSZ, struct.pack("4H", 50, 132, 0, 0))
    shell.type("stty kill ^B\n")
    assert shell.ended() == 0
    shell.type("fg\n")
    shell.expect("50 132")
    shell.expect("kill = ^B")


@confined
def test_stile_itself_restores_the_modes(box, shell):
    """bash would do so for a job that stops, and dash does not."""
    before = shell.modes()
    need(shutil.which("dash"), "dash")
    shell.type("PS1=da''sh: dash -i\n")
    shell.expect("dash:")
    shell.run(ECHOER)
    shell.expect("up\r\n")
    shell.raw()
    shell.type(CTRL_Z)
    shell.expect("dash:")
    assert shell.modes() == before
    shell.type("fg\n")
    shell.raw()
    shell.type(CTRL_C)
    shell.expect("dash:")
    assert shell.modes() == before


def test_reading_in_the_background_stops_the_job(shell):
    shell.run(ECHOER)
    shell.expect("up\r\n")
    shell.type(CTRL_Z)
    shell.stopped()
    shell.type("bg\n")
    shell.listed_as("tty input")
    shell.foreground()
    shell.type("one\n")
    shell.expect("got one")


@pytest.mark.parametrize("start", ["stopped", "behind"])
def test_a_running_job_comes_to_the_foreground(box, shell, start):
    script = 'echo "u"p; until [ -e go ]; do sleep 0.01; done; read line; echo "got $line"'
    if start == "behind":
        shell.run(f"sh -c '{script}' &")
    else:
        shell.run(f"sh -c 'kill -TSTP $$; {script}'")
        shell.stopped()
        shell.type("bg\n")
    shell.expect("up\r")
    shell.foreground()
    (box.ws / "go").touch()
    shell.type("one\n")
    shell.expect("got one")
    assert shell.ended() == 0


def test_an_inner_shell_keeps_its_jobs_and_can_suspend_itself(shell):
    shell.run("env PS1=in''ner: bash --norc")
    shell.expect("inner:")
    shell.type(shell.sleeper + "\n")
    [paused] = shell.sleepers()
    shell.type(CTRL_Z)
    shell.expect("Stopped")
    shell.expect("inner:")
    shell.type(shell.sleeper + " &\n")
    [running] = set(shell.sleepers(2)) - {paused}
    shell.type("suspend\n")
    shell.stopped()
    shell.type("fg\n")
    shell.expect("inner:")
    eventually(lambda: (state(paused), state(running)) == ("T", "S"))
    shell.type("jobs\n")
    shell.expect("Stopped")
    shell.expect("Running")
    shell.type("kill -9 %1 %2; disown -a; exit 5\n")
    assert shell.ended() == 5


def test_killing_a_stopped_job_lets_it_do_nothing_more(box, shell):
    shell.run("sh -c 'kill -STOP $$; : >after'")
    shell.stopped()
    # As `kill %1` does. After that command, bash sometimes puts off its notice until the next.
    (job,) = children(shell.process.pid)
    os.killpg(job, signal.SIGTERM)
    os.killpg(job, signal.SIGCONT)
    shell.expect("Exit 143" if shell.prefix else "Terminated")
    assert not (box.ws / "after").exists()


@confined
def test_the_time_limit_ends_a_stopped_job(box, shell):
    shell.run("--timeout 1 sh -c 'kill -STOP $$; : >after'")
    shell.expect("killed at its time limit of 1 s")
    assert not (box.ws / "after").exists()


@confined
def test_a_protected_file_that_is_saved_while_the_job_is_stopped_stays_protected(box, shell):
    shell.run("sh -c 'kill -STOP $$; echo changed >.vscode/settings.json'")
    shell.stopped()
    box.host("echo saved >new; mv new .vscode/settings.json")
    shell.type("fg\n")
    shell.expect("are held")
    assert (box.ws / ".vscode/settings.json").read_text() == "saved\n"


@pytest.mark.parametrize("shell", ["one-shot"], indirect=True)
def test_a_stopped_job_has_landed_its_commits_and_holds_nobody_up(box, shell):
    box.host("git init -q; git commit -q --allow-empty -m first")
    shell.run("--checkpoint --grant git:write sh -c 'git commit -q --allow-empty -m second; kill -TSTP $$'")
    shell.stopped()
    assert box.host("git log -1 --format=%s") == "second\n"
    box.out("git commit -q --allow-empty -m third", "--auto", "--checkpoint", "--grant", "git:write")
    shell.type("fg\n")
    assert shell.ended() == 0 and box.host("git log --format=%s") == "third\nsecond\nfirst\n"


@pytest.mark.parametrize("shell", ["session"], indirect=True)
def test_a_stopped_client_ends_with_its_session(box, shell):
    shell.run("sh -c 'kill -STOP $$'")
    shell.stopped()
    assert box.stile("session", "stop", "work").returncode == 0
    shell.expect("cancelled")


def test_where_no_shell_could_continue_stile_ctrl_z_does_nothing(box):
    with Terminal(box, "run", "-c", ECHOER) as terminal:
        terminal.expect("up\r\n")
        terminal.type(CTRL_Z + "one\n")
        terminal.expect("got one")


@pytest.mark.parametrize("flags, script, status", [
    ([], "kill -SEGV $$", 139), ([], "kill -STOP $PPID; exit 3", 3), (["--tasks", "1"], "exit 4", 4),
    ([], "trap '' HUP; kill -KILL $PPID; exit 5", 5)])
def test_the_leader_of_the_session_changes_no_status(box, flags, script, status):
    with Terminal(box, "run", *flags, "--", "sh", "-c", script) as terminal:
        assert terminal.wait() == status and "stray" not in terminal.screen


def test_a_mediated_command_cannot_inspect_the_leader(box):
    script = ": >f; for who in $$ $PPID; do cat /proc/$who/maps >/dev/null 2>&1; printf 'status %s; ' $?; done"
    with Terminal(box, "run", "--auto", "--mediate", "--", "sh", "-c", script) as terminal:
        assert terminal.wait() == 0 and "status 0; status 1;" in terminal.screen


@pytest.mark.parametrize("rest", ["", ">/dev/null"])
@pytest.mark.parametrize("script", ["{}", "bash -c '{}'"])
def test_ctrl_c_ends_the_loop_around_a_command(shell, box, script, rest):
    (box.ws / "wait.sh").write_text(f"exec -a {shell.name} sleep 1000")
    shell.type(script.format(f"for i in 1 2; do {shell.prefix} bash wait.sh {rest}; touch went-on; done") + "\n")
    shell.sleepers()
    shell.type(CTRL_C)
    assert shell.ended() == 128 + signal.SIGINT and not (box.ws / "went-on").exists()


@confined
def test_a_command_that_interrupts_itself_signals_nobody_outside(shell, box):
    (box.ws / "stop.sh").write_text("kill -INT $$")
    shell.type(f"MALLOC_PERTURB_=254 bash -c '{shell.prefix} bash stop.sh; exit $(($? - 100))'\n")
    assert shell.ended() == 28 + signal.SIGINT
