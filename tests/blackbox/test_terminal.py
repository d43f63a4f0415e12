"""terminal and job."""
import fcntl
import os
import re
import subprocess

import pytest

from harness import PATIENCE, eventually
from mcp_client import NO, YES, Mcp

# The lock is free again only when every process that inherited it is dead.
HOLD = "exec 9<lock; flock 9; "


@pytest.fixture
def mcp(box):
    with Mcp(box, "--auto") as session:
        yield session


@pytest.fixture
def held(box):
    (box.ws / "lock").touch()

    def check():
        with open(box.ws / "lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            return False
    return check


def start(mcp, command, **more):
    result = mcp.call("terminal", command=command, background=True, **more)
    assert result["status"] == "ok", result
    return result["job_id"]


def read_until(mcp, job, wanted=None):
    """The job's output until it has `wanted` in it or ends, and the last result."""
    output = ""
    while True:
        result = mcp.call("job", action="read", id=job, wait=PATIENCE / 2)
        output += result["stdout"]
        if not result["running"] or (wanted and wanted in output):
            return output, result
        assert result["stdout"] or result["stderr"], f"job {job} went quiet after {output!r}"


def test_gives_both_streams_and_the_exit_code(box):
    result = box.call("terminal", {"command": "echo out; echo err >&2; cat; exit 3"})
    assert (result["status"], result["exit_code"]) == ("ok", 3)
    assert result["text"] == "out\n[stderr]\nerr\n[exit code 3]"


@pytest.mark.parametrize("script", [
    "cd sub; echo $LINENO $0 $# $_\nnosuchcommand",
    "cd sub; if then",
    "true\ncd nowhere; echo $?",
    "set -eu; trap 'echo failed' ERR; cd sub; cd nowhere; echo reached",
    "f() { cd \"$1\" >/dev/null; }; f sub; cd - >/dev/null; pushd sub >/dev/null; popd >/dev/null; popd",
    "trap 'echo bye' EXIT; cd sub; exit 7",
    "set -x; cd sub; echo $-; echo a >/dev/null",
    "set -a; cd sub; env | grep -ciE 'BASH_ENV|BASH_FUNC|stile_'; readlink /proc/$$/fd/0; cat; ls /proc/self/fd/?",
    "cd sub && sh -c 'kill -TERM $$'",
    "cd sub; cat <<E\nunterminated",
])
def test_following_the_directory_does_not_change_a_script(box, mcp, script):
    (box.ws / "sub").mkdir()
    bare = subprocess.run(["bash", "-c", script], cwd=box.ws, env=box.env, stdin=subprocess.DEVNULL,
                          capture_output=True, text=True)
    result = mcp.call("terminal", command=script)
    status = -result["signal"] if result["signal"] else result["exit_code"]
    assert (status, result["stdout"], result["stderr"]) == (bare.returncode, bare.stdout, bare.stderr)


def test_the_working_directory_is_remembered(box, mcp):
    box.host("mkdir -p 'a b/c'; ln -s 'a b' link; echo 'cd c' >'a b/enter'")
    for script, wanted in [
        ("cd 'a b'; exit 1", "/a b"),
        ("(cd c); cd c | cat; env -C c true", "/a b"),
        (". ./enter", "/a b/c"),
        ("trap : EXIT; pushd ../..; exec true", ""),
        ("cd link; cd nowhere", "/link"),
    ]:
        mcp.call("terminal", command=script)
        assert mcp.out("pwd") == f"{box.ws}{wanted}\n"
    assert mcp.call("terminal", command="pwd; cd /", workdir="a b/c")["stdout"] == f"{box.ws}/a b/c\n"
    assert mcp.out("pwd; ls -A /run/stile") == f"{box.ws}/link\n"


def test_a_command_never_runs_in_the_wrong_directory(box, mcp):
    mcp.out("mkdir gone; cd gone; rmdir ../gone")
    result = mcp.call("terminal", command="touch marker")
    assert result["status"] == "not_found" and "starts in the workspace" in result["text"]
    assert mcp.call("terminal", command="touch marker", workdir="missing")["status"] == "not_found"
    assert mcp.out("pwd; ls") == f"{box.ws}\n"


def test_the_operators_startup_file_is_still_read(box):
    (box.ws / "startup").write_text("GREETING=hello\n")
    with Mcp(box, "--env", f"BASH_ENV={box.ws}/startup") as mcp:
        assert mcp.out("cd /; echo $GREETING $BASH_ENV") == f"hello {box.ws}/startup\n"


def test_redraws_are_folded_before_the_cap(box):
    script = r"for i in $(seq 5000); do printf '\033[2K\r%s' $i; done; printf '\n\033[1mEND\033[m \377\n'"
    assert box.call("terminal", {"command": script})["stdout"] == "5000\nEND �\n"


def test_long_output_keeps_its_ends_and_can_be_paged(box, mcp):
    result = mcp.call("terminal", command="seq 100000")
    head, dropped, tail = re.split(r"\[\.\.\. (\d+) bytes dropped \.\.\.\]\n", result["stdout"])
    assert head.startswith("1\n2\n") and tail.endswith("\n100000\n")
    assert len(head) + int(dropped) + len(tail) == len(box.host("seq 100000"))
    path = result["notes"][0].split()[-1]
    page = mcp.call("read_file", path=path, offset=50000, limit=1)
    assert "50000\t50000\n[lines 50000-50000 of 100000" in page["text"]
    assert "77777:77777" in mcp.call("search_files", pattern="^77777$", path=path)["text"]
    assert "not kept" in box.call("terminal", {"command": "seq 100000"})["notes"][0]


def test_huge_output_is_drained_and_its_files_are_capped(mcp):
    for size in ("200M", "17M", "17M", "17M", "17M"):
        result = mcp.call("terminal", command=f"head -c {size} /dev/zero; echo END")
        assert result["stdout"].endswith("END\n") and len(result["stdout"]) < 17000
        assert result["dropped_bytes"] > 16 << 20 and "first 16 MiB" in result["notes"][0]
    assert int(mcp.out("cat /run/stile/* | wc -c")) == 48 << 20


@pytest.mark.parametrize("stray", ["sleep 600", "setsid sleep 600"])
def test_the_call_ends_with_its_main_process(mcp, held, stray):
    assert mcp.out(f"{HOLD} {stray} & echo hi") == "hi\n"
    assert not held()


def test_a_timeout_kills_the_tree_and_keeps_the_output(mcp, held):
    result = mcp.call("terminal", command=f"{HOLD} echo start; (trap '' TERM; sleep 600) & sleep 600", timeout=2)
    assert (result["status"], result["limit"], result["stdout"]) == ("timeout", "timeout", "start\n")
    assert not held()


def test_nothing_waits_for_a_pager_or_an_editor(box, mcp):
    box.host("""git init -q; git config core.pager 'sleep 600'; git config core.editor 'sleep 600;:'
        touch f; git add f; git commit -qm first; seq 500 >f""")
    assert mcp.out("git --paginate diff").endswith("+500\n")
    assert "empty commit message" in mcp.call("terminal", command="git commit -a")["stderr"]


def test_a_job_serves_the_next_call(box, mcp, held):
    (box.ws / "page").write_text("served")
    job = start(mcp, f"{HOLD} python3 -m http.server --bind 127.0.0.1 8123")
    read_until(mcp, job, "Serving")
    fetch = "exec 3<>/dev/tcp/127.0.0.1/8123; printf 'GET /page HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3"
    assert mcp.out(fetch).endswith("served") and held()
    assert [(item["id"], item["running"]) for item in mcp.call("job", action="list")["jobs"]] == [(job, True)]
    stopped = mcp.call("job", action="stop", id=str(job))
    assert "GET /page" in stopped["stderr"] and "was stopped" in stopped["text"] and not held()
    assert mcp.call("job", action="stop", id=job)["status"] == "ok"
    assert mcp.call("job", action="read", id=job + 1)["status"] == "not_found"


def test_a_job_takes_input(mcp):
    job = start(mcp, 'while read -r line; do echo "got $line"; done; exit 4')
    mcp.call("job", action="write", id=job, input="one\n")
    assert read_until(mcp, job, "\n")[0] == "got one\n"
    mcp.call("job", action="write", id=job, input="two\n", close_input=True)
    output, last = read_until(mcp, job)
    assert (output, last["exit_code"]) == ("got two\n", 4)
    assert "has ended" in mcp.call("job", action="write", id=job, input="three\n")["reason"]


def test_a_job_that_does_not_read_hangs_no_call(mcp):
    result = mcp.call("job", action="write", id=start(mcp, "sleep 600"), input="x" * 500_000)
    assert result["status"] == "timeout" and "not reading" in result["reason"]
    assert "was ended" in read_until(mcp, start(mcp, "sleep 600", timeout=0.1))[1]["text"]


def test_input_for_a_job_needs_the_jobs_access(box):
    answers = [YES, NO, YES]
    with Mcp(box, "--ask", answer=lambda text: answers.pop(0)) as mcp:
        job = start(mcp, "sh", capabilities=["workspace:write"])
        assert mcp.call("job", action="write", id=job, input="touch refused\n")["status"] != "ok"
        assert mcp.call("job", action="write", id=job, input="touch allowed\n", close_input=True)["status"] == "ok"
        assert "allowed" in read_until(mcp, job)[1]["changed"][0] and "touch refused" in mcp.questions[1]
    assert os.listdir(box.ws) == ["allowed"]


@pytest.mark.parametrize("killed", [False, True])
def test_a_job_dies_with_its_session(box, held, killed):
    with Mcp(box, "--auto") as mcp:
        read_until(mcp, start(mcp, f"{HOLD} trap '' TERM HUP; setsid sleep 600 & echo up; wait"), "up")
        assert held()
        if killed:
            mcp.process.kill()
            mcp.process.wait()
    eventually(lambda: not held(), "the job's death")


def test_jobs_are_bounded(mcp):
    running = [start(mcp, "sleep 600") for _ in range(16)]
    assert "stop one first" in mcp.call("terminal", command="sleep 600", background=True)["reason"]
    for job in running[1:]:
        mcp.call("job", action="stop", id=job)
    for _ in range(52):
        read_until(mcp, start(mcp, "true"))
    jobs = mcp.call("job", action="list")["jobs"]
    assert len(jobs) == 64 and jobs[0] == {"id": running[0], "running": True, "command": "sleep 600"}


def test_a_cancelled_read_leaves_the_output_unread(mcp):
    job = start(mcp, "head -n 1")
    mcp.cancel(mcp.start("job", action="read", id=job, wait=600))
    mcp.call("job", action="write", id=job, input="kept\n")
    assert read_until(mcp, job)[0] == "kept\n"
