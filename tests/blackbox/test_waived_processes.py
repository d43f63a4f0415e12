"""Without namespaces: a command reaches no outside process, and none of its own outlives it."""
import json
import os
import signal
import subprocess

import pytest

from guarded import notes, opaque
from harness import STILE, denying, eventually, in_mount_namespace, processes_with, program
from waived import bystander_fixture, kernel_fixture, python, succeeding  # noqa: F401

READ_ONLY_CGROUPS = ('for m in $(findmnt -rno TARGET -t cgroup,cgroup2); do '
                     'mount --no-mtab -o remount,bind,ro "$m"; done')


def unwaived(box, *args, wrapper=()):
    return subprocess.run([*wrapper, program("like_container"), STILE, *args], env=box.env, cwd=box.ws,
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def test_it_is_never_a_fall_back_and_one_refusal_names_every_flag(box):
    done = unwaived(box, "run", "--auto", "touch", "marker", wrapper=in_mount_namespace(READ_ONLY_CGROUPS))
    assert done.returncode == 125 and not (box.ws / "marker").exists()
    assert "needs --waive cgroup --waive namespaces" in done.stderr
    assert "limits on memory" in done.stderr and "outside names" in done.stderr
    done = unwaived(box, "run", "--auto", "--waive", "cgroup", "--waive", "namespaces", "touch", "marker",
                    wrapper=in_mount_namespace(READ_ONLY_CGROUPS))
    assert done.returncode == 0 and (box.ws / "marker").exists()


def test_doctor_offers_it_and_then_names_what_is_missing(box):
    done = unwaived(box, "doctor")
    assert done.returncode == 1 and "--waive namespaces" in done.stdout
    report = json.loads(box.stile("doctor", "--json").stdout)
    missing = " ".join(check["detail"] for check in report["checks"] if check["name"] == "namespaces")
    assert report["ok"] and all(word in missing for word in ("outside files", "loopback", "--stage", "no size limit"))


def test_the_result_lists_only_what_holds(box):
    result = box.run("true")
    assert result["waived"] == ["namespaces"] and not [name for name in result["enforced"] if "namespace" in name]
    assert {"landlock", "seccomp", "mediator", "unix-sockets", "no-capabilities"} <= set(result["enforced"])


@pytest.mark.parametrize("flags", [["--stage"], ["--open-network"], ["--waive", "landlock"]])
def test_a_setting_that_it_cannot_honour_is_an_error(box, flags):
    done = box.stile("run", "--auto", *flags, "touch", "marker")
    assert done.returncode == 125 and " ".join(flags) in done.stderr and not (box.ws / "marker").exists()


@pytest.mark.parametrize("wrapper", [
    denying("landlock_create_ruleset", 38), denying("landlock_add_rule", 1), denying("landlock_restrict_self", 1),
    denying("seccomp", 1), denying("capset", 1), denying("prctl", 1, 36), [program("hold_listener")]],
    ids=lambda wrapper: str(wrapper[:2][-1]).rpartition("/")[2])
def test_without_a_mechanism_nothing_runs(box, wrapper):
    done = subprocess.run([*map(str, wrapper), STILE, "run", "--auto", "--waive", "namespaces", "touch", "marker"],
                          env=box.env, cwd=box.ws, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          check=False)
    assert done.returncode == 125 and not (box.ws / "marker").exists(), done.stderr


def test_selftest_passes_with_its_controls(box):
    done = box.stile("selftest", "--json", "--auto", "--allow-host", "a.invalid")
    probes = {probe["name"]: probe["status"] for probe in json.loads(done.stdout)["probes"]}
    assert done.returncode == 0, done.stdout
    # The container refuses the controls of these too, and a busy machine may that of the last.
    assert all(name.startswith(("syscalls.", "processes.setuid", "processes.capabilities",
                                "terminal.typing", "limits.cpu"))
               for name, status in probes.items() if status == "unproven"), probes
    assert {probes[name] for name in ("files.landlock", "files.metadata", "network.datagram", "network.loopback",
                                      "processes.signal", "processes.priority")} == {"held"}


def test_no_signal_leaves_the_call(box, bystander, kernel):
    pid = bystander.pid
    attempts = [f"kill {pid}", f"kill -- -{pid}", "kill -STOP $PPID",
                python(f"signal.pidfd_send_signal(os.pidfd_open({pid}), 9)"),
                python(f"sys.exit(libc.tgkill({pid}, {pid}, 9))"), python(f"sys.exit(libc.sigqueue({pid}, 9, 0))"),
                python(f"call(200 if os.uname().machine == 'x86_64' else 130, {pid}, 9)")]
    by_owner = python(f"""
        for give in (lambda fd: fcntl.fcntl(fd, fcntl.F_SETOWN, {pid}),
                     lambda fd: fcntl.fcntl(fd, 15, bytes([1, 0, 0, 0]) + ({pid}).to_bytes(4, "little")),
                     lambda fd: fcntl.ioctl(fd, 0x8901, ({pid}).to_bytes(4, "little"))):
            near, far = socket.socketpair()
            attempt(give, near.fileno()); fcntl.fcntl(near, fcntl.F_SETFL, os.O_ASYNC); far.send(b"x")""")
    assert succeeding(box, [*attempts, by_owner], **kernel) == [by_owner]
    # Whether this succeeds depends on the kernel.
    box.run(opaque("kill -TERM -1"), "--auto", **kernel)
    bystander.send_signal(signal.SIGUSR1)
    assert bystander.wait() == -signal.SIGUSR1


def test_signals_work_inside_the_call(box, kernel):
    script = f"""sleep 99 & kill $!; wait $!; echo $?; setsid sleep 99 & until kill -0 -- -$!; do :; done 2>/dev/null
                 kill -HUP -- -$!; wait $!; echo $?; timeout .05 sleep 99; echo $?
                 sleep 99 & {python("signal.pidfd_send_signal(os.pidfd_open(int(sys.argv[1])), 9)")} $!;
                 wait $!; echo $?"""
    assert box.out(opaque(script), "--auto", **kernel).split() == ["143", "129", "124", "137"]


def test_an_outside_process_can_be_neither_read_nor_traced_nor_slowed(box, bystander, kernel):
    pid = bystander.pid
    attempts = [*(f"cat /proc/{pid}/{name}" for name in ("environ", "cmdline", "maps", f"task/{pid}/environ")),
                f"exec 3<>/proc/{pid}/mem", f"ls /proc/{pid}/root/", f"echo 500 >/proc/{pid}/oom_score_adj",
                "cat /proc/$PPID/environ", "cat /proc/1/cmdline", "exec 3>>/proc/sys/kernel/hostname", "cat /proc/keys",
                python(f"sys.exit(libc.ptrace(0x4206, {pid}, 0, 0))"), f"renice -n 5 -p {pid}",
                "renice -n 5 -u $(id -u)",
                f"taskset -p 1 {pid}", f"prlimit --pid {pid} --nofile=9", f"ionice -c 3 -p {pid}",
                f"chrt -b -p 0 {pid}"]
    own = ["cat /proc/self/environ /proc/$$/cmdline /proc/meminfo",
           "nice -n 5 ionice -c 3 taskset 1 prlimit --nofile=99 true"]
    assert succeeding(box, [*attempts, *own], **kernel) == own
    assert os.getpriority(os.PRIO_PROCESS, pid) == os.getpriority(os.PRIO_PROCESS, 0)


def test_the_hosts_shared_memory_is_out_of_reach(box):
    segment = box.host("ipcmk -M 4096").split()[-1]
    try:
        result = box.run(python(f"call(30 if os.uname().machine == 'x86_64' else 196, {segment}, 0, 0)"), "--auto")
    finally:
        box.host(f"ipcrm -m {segment}")
    assert result["exit_code"] == 1 and "System V IPC" in notes(result)


def test_an_orphan_and_a_process_that_hides_its_memory_can_still_work(box):
    hiding = python("libc.prctl(4, 0); open('hidden', 'w').write('x')")
    script = f"(setsid sh -c 'sleep .1; echo orphan >f; cat f' &) | cat; {hiding}; cat hidden"
    assert box.out(opaque(script), "--auto") == "orphan\nx"


def test_an_inner_sandbox_is_not_told_that_it_has_landlock(box):
    assert box.out(python("print(attempt(call, 444, 0, 0, 1))"), "--auto") == "ENOSYS\n"


def test_a_command_cannot_ask_for_a_listener_of_its_own(box):
    """The kernel would grant one once stile's has closed. It would answer this call with EFAULT."""
    script = python("print(attempt(call, 317 if os.uname().machine == 'x86_64' else 277, 1, 8, 0))")
    assert box.out(script, "--auto") == "EBUSY\n"


STRAYS = {
    "daemon": "(setsid bash -c 'exec -a {0} sleep 1000' &)",
    "stopped": "(setsid bash -c 'exec -a {0} bash -c \"kill -STOP \\$\\$; :\"' &)",
    # It ends by itself, in case that nothing else ends it.
    "runaway": "(exec -a {0} perl -MPOSIX -e 'while (time - $^T < 100) {{ exit if fork; setsid }}' &)",
}


@pytest.mark.parametrize("stray", STRAYS)
@pytest.mark.parametrize("ending", ["exit", "timeout", "killed"])
def test_nothing_outlives_its_call_and_nothing_else_is_killed(box, bystander, stray, ending):
    start = STRAYS[stray].format(f"$(basename {box.top})-stray")
    script = f"exec 3>lock; flock 3; {start}; sleep .1; echo ready; " + ("" if ending == "exit" else "sleep 1000")
    flags = ["--timeout", "3"] if ending == "timeout" else []
    with box.start("run", "--auto", "--waive", "cgroup", *flags, "-c", opaque(script)) as run:
        said = run.stdout.readline()
        if ending == "killed":
            os.killpg(run.pid, signal.SIGKILL)
        assert run.wait() == {"exit": 0, "timeout": 124, "killed": -signal.SIGKILL}[ending]
    # Each of the call's processes holds the lock.
    assert said == "ready\n" or ending == "timeout"
    box.host(f"flock {'-w 30' if ending == 'killed' else '-n'} lock true")
    assert bystander.poll() is None


def test_survivors_of_a_killed_init_are_reported_and_can_do_nothing(box):
    name = f"{box.top.name}-left"
    script = f"(exec -a {name} bash -c 'echo up; while [ -e . ]; do :; done; : >late') & echo $PPID; wait"
    with box.start("run", "--auto", "--waive", "cgroup", "-c", opaque(script)) as run:
        [init] = {run.stdout.readline(), run.stdout.readline()} - {"up\n"}
        os.kill(int(init), signal.SIGKILL)
        assert run.wait() == 125
        eventually(lambda: not processes_with(name))
        assert "processes of the command are left" in run.stderr.read() and not (box.ws / "late").exists()
