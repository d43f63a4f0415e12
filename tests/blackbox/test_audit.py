"""The audit trail, through `stile run` and `stile log`."""
import hashlib
import json
import os
import resource
import signal

import pytest

from harness import PATIENCE, beneath
from mcp_client import Mcp


def folder(box):
    found, = beneath(box.state, "audit")
    return found


def segment(box):
    return sorted(folder(box).glob("*.jsonl"))[-1]


def records(box, event=None):
    done = box.stile("log", "--json")
    assert done.returncode == 0, done.stderr
    return [record for record in map(json.loads, done.stdout.splitlines()) if event in (None, record["event"])]


def verify(box):
    done = box.stile("log", "verify", "--json")
    verdict = json.loads(done.stdout)
    assert done.returncode == (0 if verdict["intact"] else 1)
    return [(fault["fault"], fault["record"]) for fault in verdict["faults"]]


def test_a_new_workspace_has_an_intact_empty_trail(box):
    assert records(box) == [] and verify(box) == []
    assert "no records" in box.stile("log").stdout
    assert box.stile("log", "verity").returncode == 125


def test_a_call_has_an_intent_and_an_outcome_and_no_content(box):
    (box.ws / "f").write_text("file-canary")
    result = box.run("cat f; echo $PASSED; exit 3", "--env", "PASSED=value-canary")
    assert result["stdout"] == "file-canaryvalue-canary\n"
    intent, outcome = records(box)
    assert (intent["event"], intent["summary"], intent["mode"]) == ("intent", "cat f; echo $PASSED; exit 3", "safe")
    assert (outcome["event"], outcome["call"], outcome["exit_code"]) == ("outcome", intent["call"], 3)
    assert (outcome["enforced"], outcome["waived"]) == (result["enforced"], result["waived"])
    box.call("write_file", {"path": "g", "content": "written-canary"}, "--auto")
    near_miss = {"path": "f", "old_string": "file-canary ", "new_string": "new-canary"}
    assert box.call("patch", near_miss, "--auto")["status"] != "ok"
    assert "canary" not in segment(box).read_text()


def test_the_intent_is_there_while_the_command_runs(box):
    running = box.start("run", "-c", "echo up; sleep 600")
    assert running.stdout.readline() == "up\n"
    running.kill()
    running.communicate()
    assert [record["event"] for record in records(box)] == ["intent"]
    assert "started    echo up" in box.stile("log").stdout


def test_the_chain_is_as_documented(box):
    box.run("true")
    key, previous = (folder(box) / "key").read_bytes(), "0" * 32
    for line in segment(box).read_bytes().splitlines():
        record = json.loads(line)
        assert record["mac"] == hashlib.blake2b(line[:-34], key=key, digest_size=16).hexdigest()
        assert (record["version"], record["prev"]) == (1, previous)
        previous = record["mac"]
    assert previous in box.stile("log", "verify").stdout


def test_secrets_are_redacted_but_the_command_gets_them(box):
    script = "API_TOKEN=fake1 printenv API_TOKEN; : -H 'Authorization: Bearer fake2' https://u:fake3@h.test"
    assert box.out(script) == "fake1\n"
    box.stile("run", "--", "true", "--password", "fake4 fake5", "ghp_fake6" + "0" * 30, "TOKEN=it's fake7")
    assert "fake" not in segment(box).read_text()
    assert "printenv API_TOKEN" in box.stile("log").stdout


def test_log_pairs_calls_and_is_safe_on_a_terminal(box):
    box.run("exit 3 # \x1b[2J\n")
    refused = box.run("touch x")
    lines = box.stile("log", "-C", box.ws, cwd="/").stdout.splitlines()
    assert len(lines) == 3
    assert "exit 3     exit 3 # \\x1b[2J\\n" in lines[0]
    assert "denied     touch x" in lines[1] and lines[2].strip() == refused["reason"]


TAMPERING = {
    "edited": (lambda lines: [*lines[:2], lines[2].replace("true", "echo"), *lines[3:]], 3),
    "removed": (lambda lines: lines[:2] + lines[4:], 3),
    "reordered": (lambda lines: [lines[0], lines[3], lines[1], lines[2], *lines[4:]], 2),
    "repeated": (lambda lines: lines[:4] + lines[1:2] + lines[4:], 2),
    "inserted": (lambda lines: [*lines[:3], '{"event":"intent"}\n', *lines[3:]], 4),
    "cut_off": (lambda lines: lines[:4], 5),
}


@pytest.mark.parametrize("kind", TAMPERING)
def test_verify_names_the_first_bad_record(box, kind):
    change, first = TAMPERING[kind]
    for _ in range(3):
        box.run("true")
    assert verify(box) == []
    segment(box).write_text("".join(change(segment(box).read_text().splitlines(keepends=True))))
    assert verify(box) == [(kind, first)]
    assert box.stile("log", "verify").stdout.startswith(f"FAILED: record {first} ")
    shown = box.stile("log")
    assert shown.returncode == 1 and f"record {first} " in shown.stderr
    box.out("true")
    assert [record for _, record in verify(box)] == [first], "later records must not heal it"


@pytest.mark.parametrize("later_calls", [0, 1])
def test_records_from_a_copy_of_the_trail_do_not_fit(box, later_calls):
    box.run("true")
    before = {path: path.read_bytes() for path in (segment(box), folder(box) / "head")}
    box.run("echo one way")
    other = segment(box).read_text().splitlines(keepends=True)
    for path, content in before.items():
        path.write_bytes(content)
    for _ in range(1 + later_calls):
        box.run("echo another way")
    assert verify(box) == []
    segment(box).write_text("".join(other + segment(box).read_text().splitlines(keepends=True)[4:]))
    assert verify(box) == [("edited", 4)]


def forge_signature(head):
    text = head.read_text().rstrip()
    head.write_text(text[:-1] + ("1" if text[-1] == "0" else "0") + "\n")


@pytest.mark.parametrize("damage", [os.unlink, forge_signature])
def test_a_lost_head_stops_calls_until_the_trail_is_set_aside(box, damage):
    box.run("true")
    damage(folder(box) / "head")
    done = box.stile("run", "--auto", "--", "touch", "marker")
    assert done.returncode == 125 and "renaming" in done.stderr and not (box.ws / "marker").exists()
    assert verify(box) == [("head", 0)]
    folder(box).rename(box.top / "evidence")
    box.out("true")
    assert verify(box) == []


def test_a_writer_that_stops_in_mid_line_runs_nothing_and_leaves_it_verifiable(box):
    box.out("true #" + "x" * 20000)
    room = segment(box).stat().st_size + 50

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = box.stile("run", "--auto", "--", "touch", "marker", preexec_fn=limit_file_size)
    assert done.returncode == 125 and "audit" in done.stderr and not (box.ws / "marker").exists()
    assert segment(box).stat().st_size == room and verify(box) == []
    box.out("true")
    assert records(box, "unfinished_record")[0]["dropped_bytes"] == 50


def test_an_unwritable_trail_means_no_write(box):
    box.run("true")
    path = segment(box)
    path.unlink()
    path.mkdir()
    done = box.stile("call", "--auto", "write_file", '{"path": "marker", "content": ""}')
    assert done.returncode != 0 and "audit" in done.stdout + done.stderr and not (box.ws / "marker").exists()


def test_parallel_writers_share_one_chain(box):
    writers = [box.start("run", "--", "echo", number) for number in range(12)]
    for writer in writers:
        writer.communicate(timeout=PATIENCE)
    assert [record["seq"] for record in records(box)] == list(range(1, 25))
    assert box.stile("log").stdout.count(" ok ") == 12


def test_no_call_can_reach_the_trail(box):
    box.run("true")
    assert os.stat(folder(box) / "key").st_mode & 0o077 == 0
    assert box.out(f"cd '{folder(box)}' 2>/dev/null && ls; true", "--auto") == ""
    assert box.call("read_file", {"path": str(segment(box))}, "--auto")["status"] != "ok"


def test_it_rotates_within_the_budget(box):
    flags = box.policy(audit_budget="64K")
    for _ in range(30):
        box.out("true #" + "x" * 5000, *flags)
    assert sum(path.stat().st_size for path in folder(box).glob("*.jsonl")) <= 64 * 1024
    kept = records(box)
    assert kept[0]["seq"] > 1 and kept[-1]["seq"] == 60


def test_log_names_a_malformed_call_a_search_and_the_end_of_a_job(box):
    with Mcp(box) as mcp:
        mcp.call("terminal", comand="ls")
        mcp.call("search_files", pattern="needle")
        mcp.call("job", action="stop", id=mcp.call("terminal", command="sleep 60", background=True)["job_id"])
    shown = box.stile("log").stdout
    for words in ["invalid    terminal  (", "search_files . for needle", "sleep 60 &", "end of a job: sleep 60"]:
        assert words in shown


@pytest.mark.parametrize("script, recorded", [
    ("cat >f <<'E'\nwords $(id)\nE\nls", "cat >f <<'E'\n[12 bytes of content]\nE\nls"),
    ("mkdir -p d && tee d/f <<-A; cat <<B >g\n\ta\n\tA\nbb",
     "mkdir -p d && tee d/f <<-A; cat <<B >g\n[3 bytes of content]\n\tA\n[2 bytes of content]\n"),
    ("cat >f <<E\n$(id)\nE", None), ("cat <<E | sh\nid\nE", None), ("sh <<E\nid\nE", None),
    ("cat > >(sh) <<E\nid\nE", None), ("echo 'cat >f <<E'\nid\nE", None), ("cat >f <<E\nid\nE\n(", None),
])
def test_a_here_document_is_recorded_only_if_it_may_be_code(box, script, recorded):
    box.run(script, "--auto")
    box.call("terminal", {"command": script}, "--auto")
    run, _, call, _ = map(json.loads, box.stile("log", "--json").stdout.splitlines())
    texts = {run["summary"], run["arguments"]["script"], call["summary"], call["arguments"]["command"]}
    assert texts == {recorded or script}
