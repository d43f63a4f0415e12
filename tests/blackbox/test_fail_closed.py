"""A step that fails means that the command does not run."""
import errno
import json
import os
import re
import shutil
import subprocess
from collections import Counter

import pytest

from harness import STILE, denying, eventually, in_mount_namespace, need, processes_with

CLONE_NEWUSER, CLONE_NEWNET, CLONE_NEWCGROUP = 0x10000000, 0x40000000, 0x02000000
PR_SET_DUMPABLE, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 4, 24, 38
AF_INET = 2

STEPS = [
    ("socketpair", None, "set up descriptors"), ("clone", None, "start the launcher"),
    ("clone3", None, "create namespaces"), ("unshare", CLONE_NEWUSER, "create namespaces"),
    ("dup3", None, "set up descriptors"), ("close_range", None, "set up descriptors"),
    ("unshare", CLONE_NEWNET, "create network namespace"), ("prctl", PR_SET_DUMPABLE, "drop privileges"),
    ("socket", AF_INET, "raise loopback"), ("landlock_create_ruleset", None, "apply Landlock"),
    ("mount", None, "mount root"), ("fsopen", None, "mount root"), ("fsconfig", None, "mount root"),
    ("fsmount", None, "mount root"), ("move_mount", None, "mount root"), ("mknodat", None, "mount"),
    ("symlinkat", None, "mount"), ("mount_setattr", None, "mount"), ("open_tree", None, "mount"),
    ("landlock_add_rule", None, "apply Landlock"), ("pivot_root", None, "pivot root"), ("umount2", None, "pivot root"),
    ("unshare", CLONE_NEWCGROUP, "enter cgroup"), ("setsid", None, "start session"),
    ("prctl", PR_CAPBSET_DROP, "drop privileges"), ("capset", None, "drop privileges"),
    ("prctl", PR_SET_NO_NEW_PRIVS, "drop privileges"), ("landlock_restrict_self", None, "apply Landlock"),
    ("seccomp", None, "apply seccomp"),
]


def assert_refused(box, step, *flags, **options):
    done = box.stile("run", "--auto", *flags, "--", "touch", "marker", **options)
    assert done.returncode == 125 and not (box.ws / "marker").exists(), done.stderr
    assert re.search(rf"failed: {step}: .+\. [A-Za-z-].+", done.stderr), done.stderr
    return done.stderr


@pytest.mark.parametrize("call, argument, step", STEPS)
def test_a_failed_step_is_named_with_its_cause_and_remedy(box, call, argument, step):
    # The leak check needs clone too.
    message = assert_refused(box, step, wrapper=denying(call, errno.EPERM, argument),
                             env={"ASAN_OPTIONS": "detect_leaks=0"} if call == "clone" else {})
    assert "Operation not permitted" in message


def traced(*options):
    need(shutil.which("strace"), "strace")
    return {"wrapper": ["strace", "-qq", "-o", "/dev/null", *options], "env": {"ASAN_OPTIONS": "detect_leaks=0"}}


def test_a_command_waits_for_a_view_that_is_slow_to_finish(box):
    (box.top / "canary").touch()
    slow = traced("-f", "--inject=pivot_root:delay_enter=500000")
    assert box.out(f"test -e {box.top}/canary || echo unseen", "--waive", "landlock", **slow) == "unseen\n"


def test_a_view_that_fails_late_releases_nothing(box):
    assert_refused(box, "pivot root", **traced("-f", "--inject=pivot_root:error=EPERM:delay_enter=500000"))


def test_a_command_gets_every_cpu_or_does_not_run(box):
    need(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    allowed = "grep Cpus_allowed: /proc/self/status"
    assert box.out(allowed) == box.host(allowed)
    assert_refused(box, "start process", **traced("--inject=sched_setaffinity:error=EPERM:when=2+2"))


def test_limits_that_cannot_be_set(box):
    assert "ulimit" in assert_refused(box, "set resource limits", "--nofile", "500",
                                      wrapper=["prlimit", "--nofile=400"])


def test_a_directory_that_cannot_be_entered(box):
    box.ws.chmod(0o600)
    done = box.stile("run", "-C", box.ws, "echo", "ran", cwd=box.top)
    assert (done.returncode, done.stdout) == (125, "") and "Permission denied" in done.stderr


def test_id_maps_that_cannot_be_written(box):
    wrapper = ["unshare", "-rm", "bash", "-ec", 'mount -o remount,bind,ro /proc; exec "$@"', "-"]
    assert_refused(box, "map user ids", wrapper=wrapper)


def test_a_covered_proc_names_the_container_option(box):
    wrapper = ["unshare", "-rm", "bash", "-ec", 'mount --bind /dev/null /proc/uptime; exec "$@"', "-"]
    assert re.search("systempaths=unconfined|unmask=ALL", assert_refused(box, "mount", wrapper=wrapper))


def test_a_kernel_without_landlock_runs_only_with_the_waiver(box):
    old = denying("landlock_create_ruleset", errno.ENOSYS)
    assert "--waive landlock" in assert_refused(box, "apply Landlock", wrapper=old)
    assert box.run("true", "--waive", "landlock", wrapper=old)["waived"] == ["landlock"]


def doctor(box, **options):
    done = box.stile("doctor", "--json", **options)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    return {check["name"]: check for check in report["checks"] if check["status"] == "failed"}


def test_doctor_finds_a_healthy_machine_healthy(box):
    assert doctor(box) == {}
    assert all(name in box.stile("doctor").stdout for name in ("landlock", "seccomp", "cgroup", "unix-sockets"))


def pretend(setting, value):
    """stile reads these settings only to choose its advice. The real ones stay as they are."""
    folder, name = setting.rsplit("/", 1)
    return f"mount -t tmpfs none /proc/sys/{folder}; echo {value} >/proc/sys/{folder}/{name}"


@pytest.mark.parametrize("setup, fault, advice", [
    (pretend("user/max_user_namespaces", 0), ("unshare", errno.ENOSPC, CLONE_NEWUSER), "user.max_user_namespaces"),
    (pretend("kernel/apparmor_restrict_unprivileged_userns", 1), ("unshare", errno.EPERM, CLONE_NEWNET), "AppArmor"),
    ("true", ("clone3", errno.ENOSYS), "container"),
])
def test_doctor_names_the_fix_for_restricted_namespaces(box, setup, fault, advice):
    failed = doctor(box, wrapper=[*in_mount_namespace(setup), *denying(*fault)])
    assert advice in failed["sandbox"]["remedy"]


def test_doctor_reports_a_missing_protection_and_goes_on(box):
    failed = doctor(box, wrapper=denying("landlock_create_ruleset", errno.ENOSYS))
    assert list(failed) == ["landlock"] and "--waive landlock" in failed["landlock"]["remedy"]
    assert list(doctor(box, wrapper=in_mount_namespace("mount -t tmpfs none /sys/fs/cgroup"))) == ["cgroup"]


def test_killing_stile_at_any_step_leaves_nothing_running(box):
    need(shutil.which("strace"), "strace")
    word = f"{box.top.name}-command"
    command = [STILE, "run", "--auto", "--", "bash", "-c", 'touch began; sleep 1000 & wait', word]
    steps = "clone3,sendmsg,recvmsg,mkdirat,flock,poll,pipe2"
    box.stile("run", "--auto", "--timeout", "0.2", *command[3:],
              wrapper=["strace", "-o", box.top / "trace", "-e", steps],
              env={"ASAN_OPTIONS": "detect_leaks=0"})
    calls = re.findall(r"^(\w+)\(", (box.top / "trace").read_text(), re.MULTILINE)
    calls = calls[:len(calls) - calls[::-1].index("sendmsg") + 1]
    assert calls.count("sendmsg") >= 2
    seen = Counter()
    for position, call in enumerate(calls):
        seen[call] += 1
        (box.ws / "began").unlink(missing_ok=True)
        tracer = ["strace", "-o", "/dev/null", "-e", f"inject={call}:signal=KILL:when={seen[call]}"]
        subprocess.run([*tracer, *command[:2], "--timeout", "0.2", *command[2:]], cwd=box.ws, env=box.env,
                       stdin=subprocess.DEVNULL, capture_output=True, check=False)
        eventually(lambda: not processes_with(word), "the sandbox to die")
        assert not (box.ws / "began").exists() or position >= len(calls) - 1 or call not in ("clone3", "sendmsg")
    assert box.out("echo fine", "--auto") == "fine\n"


def test_doctor_finds_a_policy_that_no_writing_call_can_use(box):
    done = box.stile("doctor", "--auto", "--protect", "*.{pem,key}")
    assert done.returncode != 0 and "braces" in done.stdout


def test_doctor_names_a_hidden_path_that_is_not_there(box):
    box.host("touch .env")
    done = box.stile("doctor", "--hide", ".env", "--hide", ".evn")
    assert done.returncode == 0 and ".evn does not exist" in done.stdout and ".env does not" not in done.stdout
