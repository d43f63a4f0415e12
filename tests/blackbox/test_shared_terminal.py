"""A command whose input or output is redirected shares the terminal with its pipeline, and can still use it."""
import shutil

import pytest

from harness import eventually, need
from test_job_control import CTRL_C, CTRL_Z, confined, shell  # noqa: F401

PASSWORD = """python3 -c 'import getpass; print("length", len(getpass.getpass("Pass" "word:")))'"""
ASK = """sh -c 'echo "a"sk >/dev/tty; read line </dev/tty; echo "length ${#line}"'"""
UNTIL_GO = "until test -e go; do sleep 0.05; done"
REDIRECTS = ["</dev/null", "| cat", "2>&1 | cat", "</dev/null | cat"]


def run(terminal, line):
    """Runs a line in which RUN stands before the command, with --keys if its input is redirected."""
    redirected = "<" in line.split("'")[-1] or "| RUN" in line
    terminal.type(line.replace("RUN", terminal.prefix + " --keys" * bool(terminal.prefix and redirected)) + "\n")


@pytest.mark.parametrize("redirect", REDIRECTS)
def test_a_password_is_read_and_not_echoed(shell, redirect):  # noqa: F811
    before = shell.modes()
    run(shell, f"RUN {PASSWORD} {redirect}")
    shell.expect("Password:")
    shell.type("fake-secret\n")
    shell.expect("length 11")
    shell.expect("outer>")
    assert "fake-secret" not in shell.screen and shell.modes() == before


@pytest.mark.parametrize("redirect", REDIRECTS)
def test_a_line_is_read_from_the_terminal_and_echoed_once(shell, redirect):  # noqa: F811
    run(shell, f"RUN {ASK} {redirect}")
    shell.expect("ask")
    shell.type("typed\n")
    shell.expect("length 5")
    shell.expect("outer>")
    assert shell.screen.count("typed") == 1


@pytest.mark.parametrize("redirect", REDIRECTS)
def test_a_password_after_a_name_is_not_echoed(shell, redirect):  # noqa: F811
    run(shell, f"""RUN {PASSWORD.replace("; ", '; open("/dev/tty").readline(); ')} {redirect}""")
    shell.job()
    shell.type("name\n")
    shell.expect("Password:")
    shell.type("fake-secret\n")
    shell.expect("length 11")
    assert "fake-secret" not in shell.screen


def test_a_plain_read_leaves_the_modes_for_a_pager_to_find(shell):  # noqa: F811
    before = shell.modes()
    run(shell, "RUN sh -c 'echo \"u\"p >&2; timeout --foreground 0.3 cat; echo \"o\"ver >&2; exec cat' | cat")
    shell.expect("over")
    assert shell.modes() == before


@confined
def test_the_note_on_keys_does_not_wait_for_a_full_pipe(shell, box):  # noqa: F811
    shell.run(f"-c 'yes >&2 & sleep 0.2; cat /dev/tty & {UNTIL_GO}' </dev/null "
              f"2> >(timeout 60 sh -c '{UNTIL_GO}'; touch gone)")
    shell.expect("--keys would let it")
    (box.ws / "go").touch()
    assert shell.ended() == 0
    eventually((box.ws / "gone").exists, "the pipe's reader to end")


def test_a_pager_at_the_end_of_a_pipeline_gets_its_keys(shell):  # noqa: F811
    need(shutil.which("less"), "less")
    before = shell.modes()
    run(shell, "seq 1001 1200 | RUN less")
    shell.expect("1020")
    shell.type("G")
    shell.expect("(END)")
    shell.type("q")
    shell.expect("outer>")
    assert shell.modes() == before


@confined
def test_a_command_that_has_the_keys_is_suspended_and_resumed(shell):  # noqa: F811
    before = shell.modes()
    run(shell, f"RUN {PASSWORD} </dev/null")
    shell.expect("Password:")
    shell.type(CTRL_Z)
    shell.stopped()
    assert shell.modes() == before
    shell.foreground()
    shell.raw()
    shell.type("typed\n")
    shell.expect("length 5")


def test_keys_that_it_does_not_ask_for_are_left_to_the_shell(shell, box):  # noqa: F811
    run(shell, "RUN sh -c 'echo \"u\"p; until test -e go; do sleep 0.05; done' </dev/null")
    shell.expect("up")
    shell.type("echo 'l'ater\n")
    shell.expect("'l'ater")
    (box.ws / "go").touch()
    shell.expect("later")


def test_ctrl_c_at_a_prompt_ends_the_pipeline_and_gives_the_modes_back(shell):  # noqa: F811
    before = shell.modes()
    run(shell, f"{shell.sleeper} | RUN {PASSWORD}")
    shell.expect("Password:")
    shell.sleepers()
    shell.type(CTRL_C)
    shell.expect("outer>")
    eventually(lambda: shell.modes() == before, "the modes")


@confined
def test_with_its_input_redirected_it_gets_no_keys_unasked(shell, box):  # noqa: F811
    shell.run("sh -c 'cat /dev/tty >stolen & until test -e go; do sleep 0.05; done' </dev/null")
    shell.expect("--keys would let it")
    shell.type("echo 'l'ater\n")
    shell.expect("'l'ater")
    (box.ws / "go").touch()
    shell.expect("later")
    assert (box.ws / "stolen").read_text() == ""


@pytest.mark.parametrize("redirect", ["</dev/null", "| tee -i log"])
@pytest.mark.heavy
def test_a_command_that_handles_ctrl_c_goes_on(shell, redirect):  # noqa: F811
    script = f'trap "echo c""aught; sleep 3.5; echo s""aved; exit" INT; echo r""eady; {shell.sleeper}'
    run(shell, f"RUN bash -c '{script}' {redirect}")
    shell.expect("ready")
    shell.sleepers()
    shell.type(CTRL_C)
    shell.expect("saved")
    shell.expect("outer>")
    assert "stile got" not in shell.screen


@confined
def test_the_editor_and_pager_pass_only_on_a_terminal(shell):  # noqa: F811
    line = "EDITOR=nano PAGER=most VISUAL='code --wait' RUN sh -c 'echo \"<$EDITOR,$PAGER,$VISUAL>\"'"
    run(shell, line)
    shell.expect("<nano,most,>")
    shell.expect("outer>")
    run(shell, line + " </dev/null")
    shell.expect("<false,cat,>")


def test_no_output_is_taken_for_an_echo(shell):  # noqa: F811
    run(shell, "RUN sh -c 'echo \"u\"p >&2; read a; echo $a >&2; echo $a >&2' | cat")
    shell.expect("up\r\n")
    shell.type("same\n")
    shell.expect("outer>")
    assert shell.screen.count("same\r\n") == 3


def test_lines_that_wait_to_be_read_are_echoed_once(shell, box):  # noqa: F811
    run(shell, "RUN sh -c 'echo \"u\"p >&2; until test -e go; do sleep 0.05; done; head -n 30 | wc -l' | cat")
    shell.expect("up\r\n")
    for number in range(20):
        shell.type(f"line {number}\x1b[A\n")
        shell.expect(f"line {number}^[[A\r\n")
    shell.type("pasted\n" * 10)
    (box.ws / "go").touch()
    shell.expect("30\r\n")
    assert (shell.screen.count("line "), shell.screen.count("pasted")) == (20, 10)


@pytest.mark.parametrize("modes", ["-echo", "-echo -icanon"])
def test_keys_are_left_to_a_prompt_or_pager_further_down_the_pipeline(shell, box, modes):  # noqa: F811
    (box.ws / "ask").write_text(f"""read up; exec </dev/tty 3<> <(:); stty {modes}; touch asked
        until read -t 0; do read -t 0.05 -u 3; done
        read line; stty sane; touch answered; echo "length ${{#line}}"\n""")
    chatter = "until test -e answered; do test -e asked && echo t''ick >&2; sleep 0.02; done"
    run(shell, f'RUN sh -c "echo up; {chatter}" | bash ask')
    shell.expect("tick")
    shell.type("fake-secret\n")
    shell.expect("length 11")
    assert "fake-secret" not in shell.screen


def test_a_command_that_polls_gets_the_keys_that_no_other_program_reads(shell):  # noqa: F811
    run(shell, """stty -echo -icanon; RUN bash -c 'echo "u"p; read -t 99 line; echo "got $line"' | cat""")
    shell.expect("up")
    shell.type("typed\n")
    shell.expect("got typed")


def test_output_is_not_taken_for_the_echo_of_a_line_that_did_not_fit(shell, box):  # noqa: F811
    run(shell, f"RUN sh -c 'echo \"u\"p >&2; {UNTIL_GO}; echo \"E\"RROR >&2' | cat")
    shell.expect("up\r\n")
    shell.type("x" * 4094 + "\n")
    shell.expect("x" * 4094 + "\r\n")
    shell.type("ERROR\n")
    # Unconfined, the terminal is full by now, and echoes nothing.
    if shell.prefix:
        shell.expect("ERROR\r\n")
    (box.ws / "go").touch()
    shell.expect("ERROR\r\n")
