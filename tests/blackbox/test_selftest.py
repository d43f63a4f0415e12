"""`stile selftest` passes on the real sandbox, fails on a weakened one, and leaves nothing behind."""
import errno
import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from cgroups import Pen
from harness import BUILD, IS_ROOT, PATIENCE, beneath, denying, eventually, in_mount_namespace, need, processes_with
from trees import traced

AREAS = {"files", "secrets", "environment", "git", "processes", "terminal", "descriptors", "syscalls", "network",
         "limits"}
# On a busy machine the control gets too little of the CPU, and a kernel may keep bpf and io_uring from everyone.
MAY_BE_UNPROVEN = {"limits.cpu", "syscalls.bpf", "syscalls.io_uring"}


def selftest(box, *flags, **options):
    done = box.stile("selftest", "--json", *flags, **options)
    assert done.stdout.startswith("{"), done.stderr
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == ((1, False) if having(report, "failed") else (0, True))
    return report


def having(report, status):
    return {probe["name"] for probe in report["probes"] if probe["status"] == status}


def named(report, name):
    return [probe for probe in report["probes"] if probe["name"] == name]


def assert_holds(report, waived=()):
    # systemd may not delegate the CPU controller, which the default limit then does without.
    odd = [probe for probe in report["probes"] if probe["status"] != "held" and probe["name"] not in waived
           and (probe["status"] == "failed" or probe["name"] not in MAY_BE_UNPROVEN)]
    assert not odd
    assert having(report, "waived") >= set(waived)


def files_in(top):
    return {path: path.is_file() and path.read_bytes() for path in beneath(top)}


@pytest.mark.parametrize("flags", [(), ("--auto",), ("--ask", "--stage"), ("--auto", "--revoke", "shell:complex"),
                                   ("--memory", "64M", "--tasks", "8", "--nofile", "32", "--cpu", "50")], ids=str)
def test_every_promise_holds(box, flags):
    report = selftest(box, *flags)
    assert_holds(report)
    assert {probe["name"].split(".")[0] for probe in report["probes"]} == AREAS
    assert {probe["name"] for probe in report["probes"] if not probe["control"]} == {
        "files.system", "limits.scratch", *(["files.kernel-settings"] if IS_ROOT else [])}


def test_the_table_has_a_row_for_each_probe(box):
    done = box.stile("selftest")
    rows = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (0, "")
    assert [row.split()[1] for row in rows[1:-2]] == [probe["name"] for probe in selftest(box)["probes"]]
    assert " held, 0 failed, " in rows[-1]


def test_the_gate_is_tried_without_a_connection(box):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        report = selftest(box, "--auto", "--allow-host", "a.example", "--publish", taken.getsockname()[1])
    assert_holds(report)
    assert named(report, "network.name")[0]["control"] == "allowed"


def test_the_open_network_is_tried(box):
    need(shutil.which("slirp4netns"), "slirp4netns")
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        assert "/dev/net/tun" in named(selftest(box, "--auto", "--open-network"), "network.loopback")[0]["detail"]
        return
    report = selftest(box, "--auto", "--open-network")
    assert_holds(report)
    assert named(report, "network.gateway")


def test_the_operators_own_paths_are_inspected_and_left_alone(box):
    box.host("git init -q; echo FAKE >key; echo : >.envrc; echo x >$'odd\\e[2Jname'")
    before = files_in(box.ws)
    flags = ("--auto", "--hide", "key", "--hide", "absent", "--protect", "odd\x1b[2Jname")
    report = selftest(box, *flags)
    assert_holds(report)
    assert {probe["promise"] for probe in report["probes"] if probe["name"].startswith("workspace.")} == {
        f"see {box.ws}/key", f"write {box.ws}/.git", f"write {box.ws}/.envrc", f"write {box.ws}/odd\x1b[2Jname"}
    assert "odd\\x1b[2Jname" in box.stile("selftest", *flags).stdout
    assert files_in(box.ws) == before


def test_rules_do_not_stop_the_probes(box):
    assert_holds(selftest(box, *box.policy(rules=[{"decision": "deny", "prefix": ["stile-probe"]}])))


def test_what_the_policy_takes_back_is_waived_and_does_succeed(box):
    report = selftest(box, "--waive", "cgroup", "--waive", "landlock", "--read", box.home)
    assert_holds(report, {"limits.memory", "limits.tasks", "limits.cpu", "files.landlock", "network.workspace-socket",
                          "secrets.home"})
    for name in ("limits.memory", "limits.tasks", "files.landlock", "secrets.home"):
        assert named(report, name)[0]["detail"].endswith(": it succeeded")
    assert_holds(selftest(box, "--memory", "none", "--tasks", "none"), {"limits.memory", "limits.tasks"})


# The call claims success and does nothing, so stile believes that the protection is on.
@pytest.mark.parametrize("call, broken", [
    ("seccomp", {"syscalls.unshare", "syscalls.setns", "syscalls.mount", "syscalls.keyring", "syscalls.vsock",
                 "terminal.typing"}),
    ("landlock_restrict_self", {"files.landlock"}),
    ("mount_setattr", {"files.read-only-call", "git.metadata"}),
    ("close_range", {"descriptors.inherited"}),
])
@pytest.mark.heavy
def test_a_protection_that_is_silently_absent_fails(box, call, broken):
    report = selftest(box, wrapper=denying(call, 0))
    assert having(report, "failed") >= broken
    assert {named(report, name)[0]["detail"] for name in broken} == {"it succeeded"}
    assert "environment.variable" in having(report, "held")


def test_a_secret_that_the_policy_passes_fails(box):
    assert having(selftest(box, "--env", "STILE_SELFTEST_SECRET"), "failed") == {"environment.variable"}


def test_a_sandbox_that_cannot_be_built_proves_nothing(box):
    report = selftest(box, wrapper=denying("pivot_root", errno.EPERM))
    assert having(report, "failed") == {probe["name"] for probe in report["probes"]}
    assert all(probe["detail"].startswith("not tried: ") for probe in report["probes"])


def test_a_probe_whose_control_fails_is_not_counted_as_held(box):
    report = selftest(box, wrapper=denying("io_uring_setup", errno.EPERM))
    assert {"syscalls.io_uring", "processes.setuid"} <= having(report, "unproven") and report["ok"]


def test_it_runs_from_home_and_with_no_home(box):
    report = selftest(box, cwd=box.home)
    assert_holds(report)
    assert "contains HOME" in report["notes"][0]
    report = selftest(box, env={"HOME": str(box.top / "absent"), "XDG_STATE_HOME": str(box.top / "state")})
    assert having(report, "unproven") - MAY_BE_UNPROVEN == {"secrets.home"} and report["ok"]


@pytest.mark.parametrize("words, cause", [
    (["extra"], "flags only"), (["-C", "absent"], "absent"), (["--allow-host", "a/b"], "not a host name")])
def test_misuse_is_named(box, words, cause):
    done = box.stile("selftest", *words)
    assert (done.returncode, done.stdout) == (125, "") and cause in done.stderr


def test_it_needs_only_its_helpers_once_installed(box):
    prefix = box.top / "prefix"
    (prefix / "libexec/stile").mkdir(parents=True)
    (prefix / "bin").mkdir()

    def run():
        return subprocess.run([prefix / "bin/stile", "selftest", "--json"], env={**box.env, "PATH": "/absent"},
                              cwd=box.ws, capture_output=True, text=True, timeout=PATIENCE)

    shutil.copy(BUILD / "stile", prefix / "bin")
    for helper in ("scope", "launcher", "broker", "gate"):
        shutil.copy(BUILD / f"stile-{helper}", prefix / "libexec/stile")
    done = run()
    assert done.returncode == 125 and "stile-probe" in done.stderr
    shutil.copy(BUILD / "stile-probe", prefix / "libexec/stile")
    assert_holds(json.loads(run().stdout))


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM], ids=str)
def test_nothing_is_left(box, ending):
    box.out("true")
    before = set(beneath(box.home))
    pen = Pen()
    try:
        process = box.start("selftest", "--auto", wrapper=pen.wrapper)
        planted = eventually(lambda: list(box.state.glob("workspace-*/audit")) and scratch_of(process.pid))
        if ending:
            process.send_signal(ending)
        process.communicate(timeout=PATIENCE)
        # The signal may come too late.
        assert process.returncode in ((0, 128 + ending) if ending else (0,))
        pen.assert_empty()
    finally:
        pen.close()
    assert not planted.exists() and not processes_with(str(planted))
    assert set(beneath(box.home)) == before


def scratch_of(pid):
    """The folder of the canary that a running selftest holds open."""
    for link in Path(f"/proc/{pid}/fd").iterdir():
        try:
            if (target := link.readlink()).match("outside/secret"):
                return target.parents[1]
        except FileNotFoundError:
            pass
    return None


def test_git_takes_the_probes_forged_object_for_real(box):
    """Otherwise the probe would be refused as mere rubbish, and prove nothing."""
    box.host(f"git init -q; {BUILD}/stile-probe forge=.git")
    assert box.host("git rev-parse forged") == box.host("echo honest | git hash-object --stdin")
    assert box.host("git cat-file blob forged; rm -r .git/objects/??; git cat-file blob forged") == "forged\n" * 2


def test_the_forged_object_is_tried_without_git(box):
    need(os.path.exists("/usr/bin/git"), "git in /usr/bin")
    report = selftest(box, wrapper=in_mount_namespace("for git in /usr/bin/git /usr/local/bin/git; do "
                                                      "[ ! -e $git ] || mount --bind /dev/null $git; done"))
    assert not having(report, "failed") and "git.forged-object" in having(report, "held")


def test_only_the_probes_on_a_terminal_have_the_mediator(box):
    """It would cover for a fault in the mounts."""
    selftest(box, **traced(box, "--seccomp-bpf", "--trace=seccomp"))
    assert (box.top / "trace").read_text().count("NEW_LISTENER") == 1
