"""Named sessions. The tests of one-shot runs that need no flags are repeated through one."""
import json
import os
import signal
import socket
import struct
import subprocess
import threading

import pytest

import test_supervision as one_shot
from harness import PATIENCE, STILE, denying, eventually, processes_with
from terminal import Terminal
from test_supervision import sleeper, sleepers

IN = ("--session", "work")
HEADER = struct.Struct("8s32sII")
MAGIC = b"stile\0s\0"


def listed(box, **options):
    return {row["name"]: row for row in json.loads(box.stile("session", "list", "--json", **options).stdout)}


@pytest.fixture
def start(box):
    """Starts the session "work", and stops it after the test."""
    started = []

    def start(*flags, **options):
        done = box.stile("session", "start", "work", *flags, **options)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        started.append({"env": options.get("env", {})})
        return listed(box, **started[-1])["work"]["pid"]

    yield start
    for options in started:
        box.stile("session", "stop", "work", **options)


def left_behind(box):
    return list(box.state.glob("sessions/*")) + processes_with(box.top.name + "-mark")


def refusal(box, *words, **options):
    done = box.stile(*words, **options)
    assert (done.returncode, done.stdout) == (125, "")
    return done.stderr


@pytest.mark.parametrize("test, arguments", [
    (one_shot.test_exit_status, (["-c", "exit 7"], 7)),
    (one_shot.test_exit_status, (["-c", "kill -SEGV $$"], 139)),
    (one_shot.test_exit_status, (["no-such-program"], 127)),
    (one_shot.test_exit_status, (["--timeout", "0.1", "sleep", "60"], 124)),
    (one_shot.test_options_end_at_the_command_and_words_arrive_unchanged, ()),
    (one_shot.test_the_call_ends_with_its_main_process_and_reports_strays, ("{} &",)),
    (one_shot.test_signals_give_true_statuses, (signal.SIGTERM, "", None)),
    (one_shot.test_signals_give_true_statuses, (signal.SIGINT, "trap 'exit 3' INT TERM;", 3)),
    (one_shot.test_signals_give_true_statuses, (signal.SIGTERM, "trap '' INT TERM;", None)),
    (one_shot.test_other_signals_are_the_commands_to_handle, (signal.SIGALRM,)),
    (one_shot.test_suspending_stile_suspends_the_whole_tree, ()),
    (one_shot.test_the_command_dies_with_stile, ()),
    (one_shot.test_forty_parallel_runs_in_one_workspace, ()),
    (one_shot.test_bytes_pass_unchanged, ("pipe",)),
    (one_shot.test_bytes_pass_unchanged, ("file",)),
    (one_shot.test_bytes_pass_unchanged, ("socket",)),
    (one_shot.test_input_that_the_command_left_stays_for_the_next_reader, ()),
    (one_shot.test_a_file_on_a_stream_is_not_the_commands_to_change, ()),
    (one_shot.test_lost_output_is_an_error_and_a_closed_reader_is_not, ()),
    (one_shot.test_json_output_is_bounded_and_valid, ()),
    (one_shot.test_a_shell_on_a_terminal_is_usable, ()),
    (one_shot.test_with_its_output_piped_a_terminal_still_gives_lines, ()),
], ids=lambda value: getattr(value, "__name__", "")[5:])
def test_as_in_a_one_shot_run(box, start, monkeypatch, test, arguments):
    start("--auto", "--no-checkpoint", "--env", "PS1=ready>")
    # In stile's place: puts --session where the test's policy flags stand.
    script = box.top / "stile"
    script.write_text(f"""#!/bin/bash
        shift; while [[ $1 =~ ^--(auto|env|waive)$ ]]; do [ $1 = --auto ] || shift; shift; done
        exec {STILE} run --session work "$@" """)
    script.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setattr("harness.STILE", str(script))
        patch.setattr(one_shot, "STILE", str(script))
        test(box, *arguments)


def test_start_list_and_stop(box, start):
    assert listed(box) == {}
    pid = start("--auto", "--env", f"A={box.top.name}-mark")
    assert (listed(box)["work"]["workspace"], listed(box)["work"]["mode"]) == (str(box.ws), "auto")
    assert box.stile("session", "list").stdout.split()[:4] == ["work", "auto", "pid", str(pid)]
    assert "already running" in refusal(box, "session", "start", "work")
    assert box.out("echo shared >/tmp/f; echo x >made; echo $A", *IN) == f"{box.top.name}-mark\n"
    assert box.out("cat /tmp/f", *IN) == "shared\n" and "echo shared" in box.stile("log").stdout
    assert box.stile("undo").returncode == 0 and not (box.ws / "made").exists()
    with box.start("run", *IN, "-c", sleeper(box)) as client:
        eventually(lambda: sleepers(box))
        assert box.stile("session", "stop", "work").returncode == 0
        assert not sleepers(box) and not left_behind(box) and listed(box) == {}
        assert client.wait(PATIENCE) != 0 and "cancelled" in client.stderr.read()
    assert "no session named work" in refusal(box, "session", "stop", "work")


def test_a_session_keeps_none_of_its_starters_descriptors(box, start):
    assert box.host(f"{STILE} session start other --idle 60 7>&1 | cat; {STILE} session stop other; echo ok") == "ok\n"


@pytest.mark.parametrize("flags, wrapper, why", [
    (["--read", "missing"], [], "missing"), (["--idle", "soon"], [], "--idle"), (["--memory", "lots"], [], "--memory"),
    ([], denying("landlock_create_ruleset", 38), "Landlock")])
def test_a_failed_start_says_why_and_leaves_nothing(box, flags, wrapper, why):
    assert why in refusal(box, "session", "start", "work", "--env", f"A={box.top.name}-mark", *flags, wrapper=wrapper)
    assert not left_behind(box)


@pytest.mark.parametrize("name", ["", "../up", "a/b", ".hidden", "a b", "x" * 65, "\x1b[2J"])
def test_a_bad_name_is_refused(box, name):
    for words in ["session", "start", name], ["session", "stop", name], ["run", "--session", name, "true"]:
        assert "session name" in refusal(box, *words)
    assert not box.state.exists()


def test_a_missing_or_dead_session_is_no_one_shot_run(box, start):
    assert "no session named work" in refusal(box, "run", *IN, "echo", "ran")
    assert "no session named work" in refusal(box, "call", *IN, "terminal", '{"command": "echo ran"}')
    assert box.run("echo ran", *IN)["status"] == "failed"
    pid = start()
    with box.start("run", *IN, "-c", sleeper(box)) as client:
        eventually(lambda: sleepers(box))
        os.kill(pid, signal.SIGKILL)
        assert client.wait(PATIENCE) == 125 and "ended before it gave a result" in client.stderr.read()
    eventually(lambda: not sleepers(box) and not listed(box))
    assert "has died" in refusal(box, "run", *IN, "echo", "ran")
    start()
    assert box.out("echo again", *IN) == "again\n"


@pytest.mark.parametrize("flags", [["--auto"], ["--safe"], ["-C", "."], ["--read=/srv"], ["--policy", "x"]])
def test_policy_flags_beside_a_session_are_an_error(box, flags):
    assert "cannot stand beside --session" in refusal(box, "run", *flags, *IN, "true")
    assert "cannot stand beside --session" in refusal(box, "call", *IN, "read_file", "{}", *flags)


def test_a_client_cannot_widen_the_policy(box, start):
    (box.home / "secret").write_text("canary")
    start("--env", "TOKEN", "--env", "LINES=5", env={"TOKEN": "first", "TERM": "old", "NO_COLOR": "1"})
    (box.home / ".config/stile").mkdir(parents=True)
    (box.home / ".config/stile/policy.json").write_text('{"version": 1, "mode": "auto", "read": ["~/secret"]}')
    env = {"TOKEN": "second", "TERM": "new", "LINES": "9", "CI": "1", "OTHER": "a", "PYTHONPATH": f"{box.home}/py"}
    box.host("mkdir ~/py")
    assert box.out("echo $TOKEN $TERM $LINES $CI $OTHER $NO_COLOR; ls ~", *IN, env=env) == "first new 5 1\n"
    assert "canary" not in box.run("cat ~/secret", *IN)["stdout"]
    assert box.run("touch made", *IN)["status"] == "denied"
    assert "not one that this session shows" in refusal(box, "run", *IN, "ls", cwd=box.home)
    assert box.call("read_file", {"path": "secret"}, *IN, cwd=box.home)["status"] == "invalid"


def test_no_call_sees_the_socket(box, start):
    start("--auto", "--read", box.home)
    assert (box.state / "sessions/work.sock").is_socket()
    assert box.out(f"ls -A {box.state}", *IN) == ""


def test_calls_start_in_the_clients_directory_with_its_umask(box, start):
    start("--auto", umask=0o022)
    inner = box.ws / "inner"
    inner.mkdir()
    assert box.out("pwd; umask; touch f", *IN, cwd=inner, umask=0o027) == f"{inner}\n0027\n"
    assert box.call("write_file", {"path": "g", "content": "text"}, *IN, cwd=inner)["status"] == "ok"
    assert box.call("terminal", {"command": "ls; cd /tmp"}, *IN, cwd=inner)["stdout"] == "f\ng\n"
    assert box.call("terminal", {"command": "ls"}, *IN)["stdout"] == "inner\n"
    assert "text" in box.call("read_file", {"path": "inner/g"}, *IN)["text"]


def test_a_long_state_path_works(box, start):
    env = {"XDG_STATE_HOME": str(box.top / ("long" * 50))}
    start(env=env)
    assert box.out("echo ran", *IN, env=env) == "ran\n"


def test_jobs_are_shared_and_keep_a_session_from_idling(box, start):
    start("--auto", "--idle", "3")
    job = box.call("terminal", {"command": "cat >got", "background": True}, *IN)["job_id"]
    # This one starts later with the same limit, so once it has gone, the first would have too.
    assert box.stile("session", "start", "clock", "--idle", "3").returncode == 0
    eventually(lambda: "clock" not in listed(box))
    assert box.call("job", {"action": "write", "id": job, "input": "hi", "close_input": True}, *IN,
                    cwd=box.home)["status"] == "ok"
    eventually(lambda: not listed(box))
    assert (box.ws / "got").read_text() == "hi" and not left_behind(box)


def test_a_signal_cancels_a_tool_call(box, start):
    start()
    with box.start("call", *IN, "terminal", json.dumps({"command": sleeper(box)})) as client:
        eventually(lambda: sleepers(box))
        client.terminate()
        assert json.loads(client.stdout.read())["status"] == "cancelled" and not sleepers(box)
        assert client.wait(PATIENCE) == 128 + signal.SIGTERM


def test_questions_are_put_on_the_clients_terminal(box, start):
    start("--ask")
    assert "nobody to ask" in box.run("touch made", *IN)["reason"]
    for keys, status in ("n\r", 125), ("\x03", -signal.SIGINT), ("y\r", 0), ("s\r", 0):
        assert (box.ws / "made").exists() == (keys == "s\r")
        with Terminal(box, "run", *IN, "touch", "made", wrapper=["env", "--default-signal=INT"]) as terminal:
            terminal.expect("touch made")
            terminal.expect("Allow?")
            terminal.type(keys)
            assert terminal.wait() == status
    assert "cancelled" in box.stile("log").stdout
    assert box.run("touch unasked", *IN)["status"] == "ok"


def test_stopping_ends_an_open_question(box, start):
    start("--ask")
    with Terminal(box, "call", *IN, "terminal", '{"command": "touch made"}') as terminal:
        terminal.expect("Allow?")
        assert box.stile("session", "stop", "work").returncode == 0
        assert terminal.wait() == 1 and "cancelled" in terminal.screen and not (box.ws / "made").exists()


def exchange(box, data):
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(PATIENCE)
        client.connect(str(box.state / "sessions/work.sock"))
        client.sendall(data)
        _, version, _, length = HEADER.unpack(client.recv(HEADER.size, socket.MSG_WAITALL))
        return version, client.recv(length, socket.MSG_WAITALL)


def test_a_bad_request_is_refused_and_the_session_goes_on(box, start):
    start("--auto")
    version, _ = exchange(box, HEADER.pack(MAGIC, b"9.9/9", 1, 0))
    run = b"d%s\0stouch made\0" % bytes(box.ws)
    for data in (HEADER.pack(MAGIC, b"9.9/9", 1, len(run)) + run, b"x" * 100, HEADER.pack(MAGIC, version, 1, 1 << 31),
                 *(HEADER.pack(MAGIC, version, 1, len(body)) + body
                   for body in (run[:-1], run + b"eLD_PRELOAD=x\0", run + b"atrue\0", run + b"T-1\0"))):
        assert b"cannot read the request" in exchange(box, data)[1]
    assert box.out("ls", *IN) == ""


def test_a_stopped_session_fails_its_calls_and_does_not_make_them_later(box, start):
    pid = start("--auto", "--no-checkpoint")
    with box.start("run", *IN, "-c", sleeper(box)) as running:
        eventually(lambda: sleepers(box))
        os.kill(pid, signal.SIGSTOP)
        try:
            with box.start("run", *IN, "touch", "ran") as waiting:
                message = refusal(box, "call", *IN, "write_file", '{"path": "written", "content": ""}')
                assert waiting.wait(PATIENCE) == 125
            assert "is stopped" in message and f"kill -CONT {pid}" in message and running.wait(PATIENCE) == 125
        finally:
            os.kill(pid, signal.SIGCONT)
            running.kill()
    eventually(lambda: not sleepers(box))
    assert box.out("sleep 0.2; ls", *IN) == ""


def test_a_signal_ends_a_client_whose_session_never_answers(box):
    (box.state / "sessions").mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(box.state / "sessions/work.sock"))
        server.listen()
        server.settimeout(PATIENCE)
        with box.start("call", *IN, "read_file", "{}") as client, server.accept()[0]:
            client.terminate()
            assert client.wait(PATIENCE) == 125 and "may still be running" in client.stderr.read()


def test_a_session_of_another_version_gives_a_clear_error(box):
    (box.state / "sessions").mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(box.state / "sessions/work.sock"))
        server.listen()
        server.settimeout(PATIENCE)

        def answer():
            with server.accept()[0] as connection:
                connection.sendall(HEADER.pack(MAGIC, b"9.9/9", 5, 0))

        thread = threading.Thread(target=answer)
        thread.start()
        message = refusal(box, "run", *IN, "true")
        thread.join()
    assert "version 9.9/9" in message and "stile session stop work" in message


def test_more_clients_than_threads_under_a_low_descriptor_limit(box, start):
    start("--auto", "--no-checkpoint", wrapper=["prlimit", "--nofile=256:"])
    gate, opener = os.pipe()
    clients = [box.start("run", *IN, "-c", f": >{n}; read _; true", stdin=gate, stdout=subprocess.DEVNULL)
               for n in range(66)]
    try:
        eventually(lambda: len(os.listdir(box.ws)) == 64 or any(client.poll() for client in clients))
    finally:
        os.close(gate)
        os.close(opener)
    assert [(client.communicate(timeout=PATIENCE)[1], client.returncode) for client in clients] == [("", 0)] * 66
