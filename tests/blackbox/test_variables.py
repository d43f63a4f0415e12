"""What terminal keeps of a shell's variables."""
import subprocess

import pytest

from mcp_client import YES, Mcp


@pytest.mark.parametrize("script", [
    "export A='x y' B=$'1\\n2'", "A=1; export A; B=2", "export A=1; A=2", "export A=1 B=2; unset A",
    "export A=1; false",
    "export A=1; exit 3", "export A=1; sh -c true", "export A=1 && exec true", "(export A=1)", "A=1 true",
    "echo 'export A=from' >f; . ./f", "echo A=1 >f; set -a; source f; set +a", "eval \"$(echo export A=e)\"",
    "if true; then export A=1; fi", "for n in 1 2; do export A=$n; done", "declare -x A=1", "export A=1 | cat",
    "set -eu; export A=1; trap 'echo bye' EXIT", "f() { export A=1; }; f", "export A=$'\\xff'", "export A=",
    "echo 'use() { export A=$1; }' >f; . ./f; use 1", "echo 'use() { export A=$1; }' >f; . ./f; use 1; sh -c true"])
def test_the_next_call_has_what_the_same_shell_would(box, script):
    show = 'printf "%q " "${A-unset}" "${B-unset}"'
    bare = subprocess.run(["bash"], cwd=box.ws, env=box.env, capture_output=True, text=True, input=(
        f"exit() {{ :; }}; exec() {{ :; }}; trap() {{ :; }}\n{script}\nbash -c '{show}'"))
    with Mcp(box, "--auto") as mcp:
        mcp.call("terminal", command=script)
        assert mcp.out(show) == bare.stdout


def test_the_path_and_removals_last_and_jobs_get_them(box):
    box.host("mkdir bin; printf '#!/bin/sh\\necho mine ${GONE-gone}' >bin/tool; chmod +x bin/tool")
    with Mcp(box, "--auto", "--env", "GONE=here") as mcp:
        mcp.out("PATH=$PWD/bin:$PATH")
        mcp.out("unset GONE")
        assert mcp.out("tool") == "mine gone\n"
        job = mcp.call("terminal", command="export A=job; tool", background=True)["job_id"]
        assert mcp.call("job", action="read", id=job, wait=50)["stdout"] == "mine gone\n"
        assert mcp.out("echo ${A-unset}") == "unset\n"
    with Mcp(box, "--auto") as mcp:
        assert mcp.call("terminal", command="tool")["exit_code"] == 127


def test_what_a_read_only_call_sets_reaches_no_call_that_writes(box):
    with Mcp(box, "--ask", answer=YES) as mcp:
        mcp.out("export A=1")
        assert mcp.out("echo $A") == "1\n" and not mcp.questions
        result = mcp.call("terminal", command="touch made$A")
        assert len(mcp.questions) == 1 and "less access" in result["notes"][0]
        mcp.out("export B=2; touch other")
        assert mcp.out("echo $A $B") == "1 2\n"
    assert sorted(path.name for path in box.ws.iterdir()) == ["made", "other"]


def test_too_much_is_not_kept_and_later_calls_work(box):
    with Mcp(box, "--auto") as mcp:
        result = mcp.call("terminal", command="export A=$(head -c 120000 /dev/zero | tr '\\0' x) B=1")
        assert "100 KiB" in result["notes"][0]
        assert mcp.out("echo ${#A} $B") == "0 1\n"


@pytest.mark.parametrize("name", ["POSIXLY_CORRECT", "POSIX_PEDANTIC"])
def test_posix_mode_does_not_stop_later_calls_from_being_followed(box, name):
    (box.ws / "d").mkdir()
    with Mcp(box, "--auto") as mcp:
        mcp.out(f"export {name}=1")
        assert mcp.out("export A=1; cd d; cat") == ""
        assert mcp.out("echo $A ${PWD##*/}") == "1 d\n"


@pytest.mark.parametrize("number", [3, 10, 213])
def test_a_scripts_own_descriptors_get_nothing_else(box, number):
    with Mcp(box, "--auto") as mcp:
        mcp.out(f"exec {number}>out; echo x >&{number}; export A=1")
        assert mcp.out("echo $A") == "1\n" and (box.ws / "out").read_text() == "x\n"
