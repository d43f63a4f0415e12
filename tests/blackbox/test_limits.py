"""Whole-tree limits, on whichever backend this machine has. Every load is bounded."""
import json
import shutil
import signal
import subprocess

import pytest

from cgroups import IS_V2, MOUNT, Pen, folders_of, only_v1
from harness import IN_GUEST, PATIENCE, eventually, need, program

MIB = 1 << 20


@pytest.fixture(autouse=True)
def consume(box):
    shutil.copy(program("consume"), box.ws)


@pytest.fixture
def pen():
    made = Pen()
    yield made
    made.close()


def noted(result, *words):
    return any(all(word in note for word in words) for note in result["notes"])


def start_waiting(box, pen, *flags, wrapper=()):
    """A run whose command has started, and ends when its input does."""
    run = box.start("run", *flags, "-c", "echo started; cat", stdin=subprocess.PIPE, wrapper=[*pen.wrapper, *wrapper])
    assert run.stdout.readline() == "started\n", run.stderr.read()
    return run


def finish(run):
    _, errors = run.communicate(timeout=PATIENCE)
    assert run.returncode == 0, errors


def setting(pen, *names):
    """The one value of a control file, under its v1 or v2 name, among the limited cgroups in the pen."""
    limited = [folder for folder in pen.made() if not folder.name.endswith(("-supervisor", ".scope"))]
    (file,) = [folder / name for folder in limited for name in names if (folder / name).exists()]
    return int(file.read_text().split()[0])


def test_limits_are_on_by_default_and_quiet(box):
    result = box.run("./consume memory 16 && ./consume tasks 20")
    assert {"cgroup", "memory", "swap", "tasks"} <= set(result["enforced"])
    assert (result["exit_code"], result["limit"]) == (0, None)
    assert not noted(result, "limit")
    assert 16 * MIB <= result["usage"]["peak_memory_bytes"] < 64 * MIB


def test_the_kernel_holds_the_numbers_and_the_supervisor_is_outside(box, pen):
    run = start_waiting(box, pen, "--memory", "96M", "--swap", "32M", "--tasks", "33", "--cpu", "150")
    assert setting(pen, "memory.limit_in_bytes", "memory.max") == 96 * MIB
    assert setting(pen, "memory.memsw.limit_in_bytes", "memory.swap.max") == (32 if IS_V2 else 128) * MIB
    assert setting(pen, "pids.max") == 33
    assert setting(pen, "cpu.cfs_quota_us", "cpu.max") == 150000
    supervisor = folders_of(run.pid)
    assert supervisor["memory"].name == "stile-supervisor" if IS_V2 else supervisor == pen.folders
    finish(run)


def test_runtimes_see_the_limits_but_cannot_change_them(box):
    memory, cpu = ("memory.max", "cpu.max") if IS_V2 else ("memory/memory.limit_in_bytes", "cpu/cpu.cfs_quota_us")
    script = f"cd {MOUNT}; cat {memory}; cut -d' ' -f1 {cpu}; test ! -w {memory}"
    flags = "--auto", "--memory", "256M", "--cpu", "50"
    seen = [str(256 * MIB), "50000"]
    assert box.out(script, *flags).split() == box.call("terminal", {"command": script},
                                                       *flags)["stdout"].split() == seen


@pytest.mark.heavy
def test_the_jvm_sizes_itself_by_the_limits(box):
    if IN_GUEST:
        pytest.skip("the JVM takes minutes under emulation")
    script = "java -XX:+PrintFlagsFinal -version | awk '$2 == \"MaxHeapSize\" {print $4}'"
    assert int(box.out(script, "--memory", "256M")) < 256 * MIB
    assert int(box.call("terminal", {"command": script}, "--auto", "--memory", "256M")["stdout"]) < 256 * MIB


def test_a_runaway_allocation_is_killed_at_the_cap(box):
    result = box.run("exec ./consume memory 256", "--memory", "64M")
    assert (result["limit"], result["signal"]) == ("memory", signal.SIGKILL)
    # With any swap it would have come further than the cap.
    assert 48 <= int(result["stdout"].split()[-1]) < 64
    assert noted(result, "64 MiB", "--memory")


def test_memory_is_counted_over_the_whole_tree(box):
    script = "./consume memory 40 hold < <(sleep 100) | { grep -q holding; ./consume memory 40; }"
    result = box.run(f"{{ {script}; }}", "--memory", "64M", "--timeout", "60")
    assert result["limit"] == "memory"


def test_a_kill_of_a_child_is_reported_though_the_command_succeeds(box):
    result = box.run("./consume memory 256 >/dev/null; echo alive", "--memory", "64M")
    assert (result["exit_code"], result["stdout"], result["limit"]) == (0, "alive\n", "memory")


def test_a_plain_run_names_the_limit(box):
    done = box.stile("run", "--memory", "32M", "--", "./consume", "memory", "128")
    assert done.returncode == 128 + signal.SIGKILL
    assert "--memory" in done.stderr


def test_a_sigkill_is_not_taken_for_the_memory_limit(box):
    result = box.run("kill -KILL $$", "--memory", "64M")
    assert (result["signal"], result["limit"]) == (signal.SIGKILL, None)


def test_a_fork_storm_stops_at_the_cap(box):
    result = box.run("exec ./consume tasks 200", "--tasks", "24")
    assert (result["limit"], result["stdout"]) == ("tasks", "23\n")
    assert noted(result, "24 tasks", "--tasks")


def test_exactly_the_cap_is_allowed(box):
    result = box.run("exec ./consume tasks 23", "--tasks", "24")
    assert (result["exit_code"], result["limit"]) == (0, None)


def test_busy_loops_get_half_a_core_and_live(box):
    result = box.run("exec ./consume cpu 3 3000", "--cpu", "50")
    assert (result["exit_code"], result["limit"]) == (0, None)
    assert "cpu" in result["enforced"]
    # On a busy machine it is other work, not the limit, that holds the loops back.
    held_by_limit = result["usage"]["throttled_ms"] > 2000
    assert (40 if held_by_limit else 1) <= int(result["stdout"]) <= 56


def test_throttling_that_cost_real_time_is_noted(box):
    assert noted(box.run("exec ./consume cpu 2 1000", "--cpu", "5"), "throttled", "5%", "--cpu")


def test_a_cpu_limit_that_cost_nothing_is_not_mentioned(box):
    assert not noted(box.run("sleep 0.3", "--cpu", "150"), "throttled")


def test_niceness_reaches_the_cgroup(box, pen):
    run = start_waiting(box, pen, "--cpu", "100", wrapper=["nice", "-n", "19"])
    assert setting(pen, "cpu.shares", "cpu.weight") <= (2 if IS_V2 else 16)
    finish(run)


@pytest.mark.parametrize("folder", ["/tmp", "/var/tmp", "/dev/shm"])
def test_filling_scratch_space_stops_within_the_memory_limit(box, folder):
    result = box.run(f"head -c 256M /dev/zero >{folder}/full; stat -c %s {folder}/full", "--memory", "64M")
    assert "No space left" in result["stderr"]
    assert int(result["stdout"]) <= 32 * MIB


def test_files_in_tmp_count_as_memory(box):
    assert box.run("./consume memory 44", "--memory", "64M")["limit"] is None
    assert box.run("head -c 30M /dev/zero >/tmp/held; ./consume memory 44", "--memory", "64M")["limit"] == "memory"


def test_a_limit_that_is_off_is_not_claimed(box):
    result = box.run("./consume tasks 30", "--memory", "none", "--cpu", "none")
    assert {"cgroup", "memory", "swap", "tasks", "cpu"} & set(result["enforced"]) == {"cgroup", "tasks"}
    result = box.run("true", "--memory", "none", "--cpu", "none", "--tasks", "none")
    assert result["status"] == "ok" and "cgroup" not in result["enforced"]


def test_limits_beyond_any_machine_are_accepted(box):
    box.out("true", "--memory", "1000T", "--swap", "1000T", "--tasks", "4000000", "--cpu", "4000000")


@pytest.mark.parametrize("flags, script, status", [
    ((), "sleep 100 & true", 0),
    (("--memory", "32M"), "exec ./consume memory 128", 137),
    (("--timeout", "1"), "sleep 100 & sleep 100", 124),
], ids=["exit", "out-of-memory", "timeout"])
def test_nothing_remains(box, pen, flags, script, status):
    assert box.stile("run", *flags, "-c", script, wrapper=pen.wrapper).returncode == status
    pen.assert_empty()


def test_the_next_run_sweeps_a_killed_one_and_spares_a_living_one(box, pen):
    living = start_waiting(box, pen)
    kept = pen.made()
    killed = start_waiting(box, pen)
    assert kept and pen.made() > kept
    killed.kill()
    killed.communicate(timeout=PATIENCE)
    box.out("true", wrapper=pen.wrapper)
    if IS_V2:
        eventually(lambda: pen.made() == kept, "systemd to collect the scope")
    assert pen.made() == kept
    finish(living)
    pen.assert_empty()


@only_v1
def test_a_sweep_takes_only_what_stile_named(box, pen):
    names = ["stile-mine", "stile-0123456789abcdef.scope", "other", "stile-0123456789abcdef"]
    for name in names:
        (pen.folders["pids"] / name / "child").mkdir(parents=True)
    stray = subprocess.Popen([*pen.wrapper, "sh", "-c", 'echo 0 >"$0/tasks"; echo in; exec sleep 100',
                              pen.folders["pids"] / names[-1] / "child"], stdout=subprocess.PIPE)
    stray.stdout.readline()
    box.out("true", wrapper=pen.wrapper)
    assert [(pen.folders["pids"] / name).exists() for name in names] == [True, True, True, False]
    assert stray.wait(PATIENCE) == -signal.SIGKILL


def test_parallel_runs_each_keep_their_limits(box, pen):
    count = 8 if IN_GUEST else 40
    runs = [box.start("run", "--json", "--tasks", 4 + number % 4, "--", "./consume", "tasks", "20", wrapper=pen.wrapper)
            for number in range(count)]
    for number, run in enumerate(runs):
        result = json.loads(run.communicate(timeout=PATIENCE)[0])
        assert (result["limit"], result["stdout"]) == ("tasks", f"{3 + number % 4}\n"), result
    pen.assert_empty()


def test_nothing_of_the_user_bus_reaches_the_command(box):
    seen = box.out("env; ls -l /proc/self/fd/; find /run /var/run -type s 2>/dev/null; true")
    assert not [word for word in ("DBUS", "/run/user", "systemd", "socket:", "cgroup") if word in seen]


def masked(*mounts):
    need(shutil.which("bwrap"), "bubblewrap, to change the mounts around stile")
    return ["bwrap", "--dev-bind", "/", "/", *mounts]


def refusal(box, *flags, **options):
    done = box.stile("run", "--auto", *flags, "--", "touch", "ran", **options)
    assert done.returncode == 125 and not (box.ws / "ran").exists(), done.stderr
    return done.stderr


def test_without_a_cgroup_stile_refuses_unless_waived(box):
    wrapper = masked("--tmpfs", MOUNT)
    assert "--waive cgroup" in refusal(box, wrapper=wrapper)
    doctor = box.stile("doctor", wrapper=wrapper)
    assert doctor.returncode != 0 and "--waive cgroup" in doctor.stdout
    result = box.run("true", "--waive", "cgroup", wrapper=wrapper)
    assert result["waived"] == ["cgroup"] and "memory" not in result["enforced"]


@only_v1
def test_only_the_controllers_in_use_are_required(box):
    wrapper = masked("--tmpfs", (MOUNT / "pids").resolve(), "--tmpfs", (MOUNT / "cpu").resolve())
    assert "--tasks none" in refusal(box, wrapper=wrapper)
    assert "cpu controller" in refusal(box, "--tasks", "none", "--cpu", "50", wrapper=wrapper)
    result = box.run("./consume memory 128", "--tasks", "none", "--memory", "32M", wrapper=wrapper)
    assert result["limit"] == "memory" and not {"tasks", "cpu"} & set(result["enforced"])


@only_v1
def test_a_swap_limit_that_v1_cannot_express_is_refused(box, pen):
    assert "--swap none" in refusal(box, "--memory", "none", "--swap", "1G", wrapper=pen.wrapper)
    pen.assert_empty()


@only_v1
def test_tighter_limits_around_stile_hold_and_are_not_blamed_on_it(box, pen):
    (pen.folders["cpu"] / "cpu.cfs_quota_us").write_text("80000")
    (pen.folders["memory"] / "memory.limit_in_bytes").write_text("200M")
    (pen.folders["memory"] / "memory.memsw.limit_in_bytes").write_text("200M")
    result = box.run("exec ./consume memory 400", "--memory", "1G", "--cpu", "100", wrapper=pen.wrapper)
    assert result["limit"] == "memory"
    assert noted(result, "around stile") and not noted(result, "--memory")
    (pen.folders["pids"] / "pids.max").write_text("20")
    result = box.run("exec ./consume tasks 40", wrapper=pen.wrapper)
    assert result["limit"] == "tasks"
    assert noted(result, "around stile") and not noted(result, "--tasks")


@only_v1
def test_a_containers_limits_are_read_and_reported_as_its_own(box, pen):
    (pen.folders["memory"] / "memory.limit_in_bytes").write_text("512M")
    (pen.folders["pids"] / "pids.max").write_text("300")
    mounts = [word for name, folder in pen.folders.items() for word in ("--ro-bind", folder, MOUNT / name)]
    container = masked("--tmpfs", "/run", "--ro-bind", "/dev/null", "/run/.containerenv", "--tmpfs", MOUNT, *mounts)
    options = {"wrapper": [*pen.wrapper, *container]}
    message = refusal(box, **options)
    assert "the container's own limits: memory 512 MiB, tasks 300" in message and "Read-only" in message
    assert "memory 512 MiB, tasks 300" in box.stile("doctor", "--waive", "cgroup", **options).stdout
    enforced = box.run("true", "--waive", "cgroup", **options)["enforced"]
    assert [name for name in enforced if "memory" in name or "tasks" in name] == ["container:memory", "container:tasks"]
