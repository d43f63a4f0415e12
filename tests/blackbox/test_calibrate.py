import json
import shutil
import signal

import pytest

from harness import PATIENCE, eventually, program

MIB = 1 << 20
WORKLOAD = "./consume memory 70 && ./consume tasks 40"


@pytest.fixture(autouse=True)
def consume(box):
    shutil.copy(program("consume"), box.ws)


def test_the_suggested_policy_fits_the_workload_and_stops_a_runaway(box):
    done = box.stile("calibrate", "--auto", "--", "sh", "-c", f"echo >>runs; {WORKLOAD}")
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert all(title in lines[0] for title in ("wall", "peak memory", "peak tasks", "throttled"))
    assert [line.split()[0] for line in lines[1:4]] == ["1", "2", "3"]
    assert (box.ws / "runs").read_text() == "\n" * 3
    assert json.loads(lines[-1]) == {"version": 1, "memory": "192M", "tasks": 128}
    (box.top / "pasted.json").write_text(lines[-1])
    pasted = ("--policy", box.top / "pasted.json")
    box.out(WORKLOAD, *pasted)
    assert box.run("./consume tasks 200", *pasted)["limit"] == "tasks"


def test_json_has_each_run_and_follows_the_largest(box):
    script = "test -e second && exec ./consume memory 1; touch second; exec ./consume memory 40"
    report = json.loads(box.stile("calibrate", "--auto", "--json", "--runs", "2", "-c", script).stdout)
    first, second = report["runs"]
    assert first["peak_memory_bytes"] >= 40 * MIB > second["peak_memory_bytes"]
    assert report["policy"]["memory"] == "128M"


def test_throttling_is_measured(box):
    done = box.stile("calibrate", "--json", "--runs", "1", "--cpu", "5", "--", "./consume", "cpu", "1", "1000")
    (run,) = json.loads(done.stdout)["runs"]
    assert 300 <= run["throttled_ms"] <= run["wall_ms"]
    assert "--cpu" in done.stderr


@pytest.mark.parametrize("flags, script, words", [
    ((), "echo broken >&2; exit 3", ["broken", "status 3"]),
    (("--memory", "32M"), "./consume memory 64; true", ["memory limit"]),
    (("--timeout", "1"), "sleep 100", ["timeout"]),
], ids=["failure", "limit", "timeout"])
def test_a_run_that_fell_short_suggests_nothing(box, flags, script, words):
    done = box.stile("calibrate", *flags, "-c", script)
    assert done.returncode == 1 and "version" not in done.stdout
    assert all(word in done.stderr for word in words), done.stderr


@pytest.mark.parametrize("arguments, word", [
    ((), "command"),
    (("-c", "true", "true"), "either"),
    (("--runs", "0", "true"), "--runs"),
    (("--runs", "3x", "true"), "--runs"),
    (("--timeout", "soon", "true"), "--timeout"),
    (("--waive", "cgroup", "true"), "--waive cgroup"),
    (("--memory", "none", "--tasks", "none", "--runs", "1", "true"), "no peak"),
])
def test_misuse_is_named(box, arguments, word):
    done = box.stile("calibrate", *arguments)
    assert done.returncode == 125 and word in done.stderr


def test_a_signal_ends_it(box):
    run = box.start("calibrate", "--auto", "-c", "echo >>runs; sleep 100")
    eventually((box.ws / "runs").exists)
    run.terminate()
    output, _ = run.communicate(timeout=PATIENCE)
    assert run.returncode == 128 + signal.SIGTERM and "version" not in output
