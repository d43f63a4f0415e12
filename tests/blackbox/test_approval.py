"""Asking the operator on the terminal."""
import signal
import subprocess

import pytest

from mcp_client import NO, YES, YES_FOR_SESSION, Mcp
from terminal import Terminal


@pytest.mark.parametrize("answer, status", [("y\r", 0), ("n\r", 125), ("\r", 125), ("\x04", 125), ("yolo\r", 125),
                                            ("s\r", 125)])
def test_only_yes_runs_the_command(box, answer, status):
    with Terminal(box, "run", "--ask", "touch", "made") as terminal:
        terminal.expect("touch made")
        terminal.expect("workspace:write")
        terminal.expect("Allow?")
        terminal.type(answer)
        assert terminal.wait() == status
    assert (box.ws / "made").exists() == (status == 0)


def test_an_interrupt_at_the_question_is_recorded(box):
    with Terminal(box, "run", "--ask", "touch", "made", wrapper=["env", "--default-signal=INT"]) as terminal:
        terminal.expect("Allow?")
        terminal.type("\x03")
        assert terminal.wait() == -signal.SIGINT
    log = box.stile("log").stdout
    assert "touch made" in log and "cancelled" in log and not (box.ws / "made").exists()


def test_the_remedy_for_nobody_to_ask_fits_the_cause(box):
    rule = box.policy(rules=[{"prefix": "touch", "decision": "ask"}])
    reason = box.run("touch made", "--auto", *rule)["reason"]
    assert "remove that rule" in reason and "--auto" not in reason
    for mode in "safe", "ask":
        (box.ws / ".stile.json").write_text(f'{{"version": 1, "mode": "{mode}"}}')
        assert f".stile.json lowers the mode to {mode}" in box.run("touch made", "--auto")["reason"]


def test_reading_never_prompts(box):
    with Terminal(box, "run", "--ask", "-c", "ls | wc -l") as terminal:
        assert terminal.wait() == 0 and "Allow" not in terminal.screen


def test_control_characters_are_shown_and_not_obeyed(box):
    with Terminal(box, "run", "--ask", "-c", "touch made #\x1b[2K\rls\u202e") as terminal:
        terminal.expect("touch made #\\x1b[2K\\rls\\u{202e}")
        terminal.expect("Allow?")


def test_standard_input_is_never_the_answer(box):
    with Terminal(box, "run", "--ask", "-c", "cat >made", stdin=subprocess.PIPE) as terminal:
        terminal.process.stdin.write("y\n")
        terminal.process.stdin.flush()
        terminal.expect("Allow?")
        terminal.type("n\r")
        assert terminal.wait() == 125
    done = box.stile("run", "--ask", "-c", "cat >made", input="y\n")
    assert done.returncode == 125 and "nobody to ask" in done.stderr and not (box.ws / "made").exists()


def test_what_was_typed_ahead_is_no_answer(box):
    wrapper = ["bash", "-c", 'read -r; exec "$@"', "-"]
    with Terminal(box, "run", "--ask", "touch", "made", wrapper=wrapper) as terminal:
        terminal.type("go\ry\r")
        terminal.expect("Allow?")
        terminal.type("n\r")
        assert terminal.wait() == 125


@pytest.mark.parametrize("answer, questions", [(YES, 2), (YES_FOR_SESSION, 1), (NO, 2)])
def test_an_answer_for_the_session_is_remembered(box, answer, questions):
    with Mcp(box, "--ask", answer=answer) as mcp:
        statuses = {mcp.call("terminal", command=f"touch {name}")["status"] for name in "ab"}
        assert statuses == {"denied" if answer == NO else "ok"} and len(mcp.questions) == questions


def test_a_remembered_answer_covers_only_what_was_asked(box):
    box.host("git init -q")
    flags = box.policy(rules=[{"prefix": "rm", "decision": "ask"}])
    with Mcp(box, "--ask", *flags, answer=YES_FOR_SESSION) as mcp:
        for command in ("touch a b", "git add a", "rm a", "rm b"):
            mcp.out(command)
        assert len(mcp.questions) == 4 and "git:write" in mcp.questions[1]
