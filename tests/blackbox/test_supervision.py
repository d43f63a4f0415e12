"""Exit statuses, signals, strays, streams and the terminal."""
import fcntl
import json
import os
import signal
import socket
import stat
import struct
import subprocess
import termios
from pathlib import Path

import pytest

from harness import PATIENCE, STILE, eventually, need, processes_with
from terminal import Terminal


@pytest.mark.parametrize("words, status", [
    (["true"], 0), (["-c", "exit 7"], 7), (["-c", "kill -SEGV $$"], 139), (["no-such-program"], 127),
    (["/etc/hosts"], 126), (["--timeout", "0.1", "sleep", "60"], 124), ([], 125), (["--bogus", "true"], 125),
    (["--timeout", "soon", "true"], 125), (["-c", "true", "true"], 125), (["--json=yes", "true"], 125),
    (["--memory"], 125),
])
def test_exit_status(box, words, status):
    assert box.stile("run", *words).returncode == status


def test_options_end_at_the_command_and_words_arrive_unchanged(box):
    words = ["--json", "", "a b", "$HOME", "\n", "x" * 100_000]
    assert box.stile("run", "printf", "%s|", *words).stdout == "|".join(words) + "|"


def sleeper(box):
    """A command that never ends, and whose processes can be recognised."""
    return f"(exec -a {box.top.name}-sleeper sleep 1000)"


def sleepers(box):
    return processes_with(f"{box.top.name}-sleeper\0001000")


@pytest.mark.parametrize("start", ["{} &", "setsid bash -c '{}' &", "(trap '' TERM HUP; {}) &"])
def test_the_call_ends_with_its_main_process_and_reports_strays(box, start):
    result = box.run(start.format(sleeper(box)) + " echo hi")
    assert result["stdout"] == "hi\n" and any("stray" in note for note in result["notes"])
    assert not sleepers(box)


def test_a_timeout_kills_the_tree_and_keeps_the_output(box):
    result = box.run(f"echo start; (trap '' TERM; {sleeper(box)}) & {sleeper(box)}", "--timeout", "3")
    assert (result["status"], result["limit"], result["stdout"]) == ("timeout", "timeout", "start\n")
    assert not sleepers(box)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("trap, status", [("", None), ("trap 'exit 3' INT TERM;", 3), ("trap '' INT TERM;", None)])
def test_signals_give_true_statuses(box, number, trap, status):
    with box.start("run", "-c", f"{trap} {sleeper(box)}; echo after") as process:
        eventually(lambda: sleepers(box))
        process.send_signal(number)
        assert process.wait(PATIENCE) == (status or 128 + number)
    assert not sleepers(box)


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] == "T"


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGALRM])
def test_other_signals_are_the_commands_to_handle(box, number):
    process = box.start("run", "--auto", "-c", f"trap 'exit 5' {int(number)}; echo ready; while :; do sleep 0.01; done")
    assert process.stdout.readline() == "ready\n"
    process.send_signal(number)
    process.communicate(timeout=PATIENCE)
    assert process.returncode == 5


def test_suspending_stile_suspends_the_whole_tree(box):
    # A group of its own in this session, as a shell makes for a job.
    with box.start("run", "-c", f"setsid bash -c '{sleeper(box)}' & {sleeper(box)}", start_new_session=False,
                   preexec_fn=os.setpgrp) as process:
        try:
            eventually(lambda: len(sleepers(box)) == 2)
            everyone = [process.pid, *sleepers(box)]
            process.send_signal(signal.SIGTSTP)
            eventually(lambda: all(map(is_stopped, everyone)), "all to stop")
            process.send_signal(signal.SIGCONT)
            eventually(lambda: not any(map(is_stopped, everyone)), "all to go on")
            process.terminate()
            assert process.wait(PATIENCE) == 128 + signal.SIGTERM
        finally:
            process.kill()


def test_the_command_dies_with_stile(box):
    with box.start("run", "--auto", "-c", f"setsid bash -c '{sleeper(box)}' & {sleeper(box)}") as process:
        eventually(lambda: len(sleepers(box)) == 2)
        assert os.listdir(box.ws) == []
        process.kill()
    eventually(lambda: not sleepers(box))
    box.out("true")
    assert os.listdir(box.ws) == []


def test_forty_parallel_runs_in_one_workspace(box):
    box.host("git init -q")
    runs = [box.start("run", "--auto", "-c", f"echo {n} >f{n}; mkdir -p ~/.cache/x; git status -s >/dev/null")
            for n in range(40)]
    assert [(*run.communicate(timeout=4 * PATIENCE), run.returncode) for run in runs] == [("", "", 0)] * 40
    assert sorted(os.listdir(box.ws)) == sorted([".git", *(f"f{n}" for n in range(40))])


def test_git_opens_no_pager(box):
    box.host("git init -q; git config core.pager 'sleep 1000'; seq 500 >f; git add f")
    assert box.out("git -p diff --cached").endswith("+500\n")


BYTES = bytes(range(256)) * 4096


@pytest.mark.parametrize("kind", ["pipe", "file", "socket"])
def test_bytes_pass_unchanged(box, kind):
    if kind == "pipe":
        assert box.stile("run", "cat", input=BYTES, text=False).stdout == BYTES
    elif kind == "file":
        (box.top / "in").write_bytes(BYTES)
        with open(box.top / "in") as source, open(box.top / "out", "w") as sink:
            assert box.start("run", "cat", stdin=source, stdout=sink, stderr=sink).wait(PATIENCE) == 0
        assert (box.top / "out").read_bytes() == BYTES
    else:
        near, far = socket.socketpair()
        with near, far, box.start("run", "-c", "head -c 3M /dev/zero; cat", stdin=far, stdout=far) as process:
            far.close()
            near.sendall(b"end")
            near.shutdown(socket.SHUT_WR)
            assert near.makefile("rb").read() == bytes(3 << 20) + b"end" and process.wait(PATIENCE) == 0


def test_input_that_the_command_left_stays_for_the_next_reader(box):
    box.host("seq 3 >../lines")
    script = f"{{ {STILE} run -c 'read x; echo got $x'; cat; }}"
    assert box.host(f"{script} <../lines") == box.host(f"seq 3 | {script}") == "got 1\n2\n3\n"


@pytest.mark.parametrize("script", [
    "{ RUN head -n1; RUN head -n2; RUN true; cat; } <../lines | cksum",
    "{ RUN cat; echo and; cat; } <../lines | cksum",
    "{ RUN tac; cat; } <../lines | cksum",
    "RUN stat -Lc '%s %F' /dev/stdin <../lines",
    "RUN cat /dev/stdin <../lines | cksum",
    "(ulimit -Sf 100; RUN cksum <../lines)",
    "RUN cat </proc/version",
    "seq 3000000 >../large; RUN cksum <../large",
])
def test_a_file_on_standard_input_reads_as_it_does_unconfined(box, script):
    box.host("seq 100000 >../lines")
    assert box.host(script.replace("RUN", f"{STILE} run")) == box.host(script.replace("RUN", ""))


def test_a_file_that_reads_in_short_pieces_arrives_whole(box):
    paged = "/sys/kernel/btf/vmlinux"
    need(os.access(paged, os.R_OK), f"{paged}, of which each read gives one page")
    assert box.host(f"{STILE} run cksum <{paged}") == box.host(f"cksum <{paged}")


def test_what_the_caller_has_read_of_its_input_is_not_shown(box):
    box.host("seq 3 >../lines")
    assert box.host(f"{{ read x; {STILE} run cat /dev/stdin; }} <../lines") == "2\n3\n"


def test_a_file_on_a_stream_is_not_the_commands_to_change(box):
    outside = box.top / "outside"
    outside.write_text("intact")
    outside.chmod(0o644)
    box.host(f"{STILE} run --auto --waive landlock -c 'chmod 777 /dev/stdin; echo x >/dev/stdin' <{outside} || true")
    assert (outside.read_text(), stat.S_IMODE(outside.stat().st_mode)) == ("intact", 0o644)


def test_lost_output_is_an_error_and_a_closed_reader_is_not(box):
    assert box.host(f"{STILE} run echo x 2>&1 >/dev/full || echo $?").endswith("No space left on device\n125\n")
    assert box.host(f"{STILE} run yes | head -1; echo ${{PIPESTATUS[0]}}") == "y\n141\n"


def test_json_output_is_bounded_and_valid(box):
    result = box.run(r"echo START; printf '\377\0'; head -c 20M /dev/zero | tr '\0' x; echo END; echo err >&2")
    assert result["stdout"].startswith("START\n\ufffd") and result["stdout"].endswith("xEND\n")
    assert len(result["stdout"]) < 200_000 and result["stderr"] == "err\n" and result["dropped_bytes"] > 19 << 20
    assert box.out(r"for i in $(seq 5000); do printf '\033[2K\r%s' $i; done; echo END") == "5000END\n"


def test_a_refusal_is_a_result_too(box):
    done = box.stile("run", "--json", "-C", "/", "true")
    assert done.returncode == 125 and json.loads(done.stdout)["status"] == "invalid"


def test_a_shell_on_a_terminal_is_usable(box):
    with Terminal(box, "run", "--auto", "--env", "PS1=ready>", "--", "bash", "--norc") as terminal:
        before = terminal.settings
        terminal.expect("ready>")
        terminal.type("tty; stty size\r")
        terminal.expect("/dev/pts/0\r\n24 80")
        fcntl.ioctl(terminal.master, termios.TIOCSWINSZ, struct.pack("4H", 50, 132, 0, 0))
        terminal.type('until [ "$(stty size)" = "50 132" ]; do :; done; echo re""sized\r')
        terminal.expect("resized")
        terminal.type(sleeper(box) + "\r")
        eventually(lambda: sleepers(box))
        terminal.type("\x1a")
        terminal.expect("Stopped")
        # Not `wait`: if that comes before the death, bash goes on counting the job as stopped, and will not exit.
        terminal.type("kill -9 %1; disown -a; " + sleeper(box).replace("1000", "1000 1") + "\r")
        eventually(lambda: processes_with("-sleeper\0001000\0001\0"))
        terminal.type("\x03")
        terminal.expect("^C")
        terminal.type("exit 5\r")
        assert terminal.wait() == 5
        assert termios.tcgetattr(terminal.master) == before


def test_with_its_output_piped_a_terminal_still_gives_lines(box):
    with Terminal(box, "run", "cat", stdout=subprocess.PIPE) as terminal:
        terminal.type("line\r\x04")
        assert terminal.process.stdout.read() == "line\n" and terminal.wait() == 0


def test_arguments_beyond_the_memory_limit_fail_the_command_alone(box):
    wrapper = ["bash", "-c", 'ulimit -s hard; exec "$@" $(yes "$(printf %0100000d 0)" | head -n 50)', "-"]
    done = box.stile("run", "--memory", "4M", "--", "/bin/true", wrapper=wrapper)
    assert done.returncode == 128 + signal.SIGKILL and "killed at the memory limit" in done.stderr


def test_slips_on_the_command_line_get_the_right_form(box):
    quoted = box.stile("run", "ls -l")
    assert quoted.returncode == 127 and "-c runs it" in quoted.stderr
    assert "flags come after the command" in box.stile("--auto", "run", "ls").stderr
    assert box.stile("help", "run").stdout == box.stile("run", "--help").stdout != box.stile("help").stdout
