"""Namespaces, privileges, descriptors and the system call filter."""
import os
import platform
import re
import socket

from harness import program

NAMESPACES = ("user", "mnt", "pid", "ipc", "uts", "net", "cgroup")


def test_every_namespace_is_new(box):
    inside = box.out("readlink " + " ".join(f"/proc/self/ns/{name}" for name in NAMESPACES)).split()
    assert len(inside) == len(NAMESPACES)
    assert not set(inside) & {os.readlink(f"/proc/self/ns/{name}") for name in NAMESPACES}


def test_no_privileges_are_left(box):
    status = dict(re.findall(r"(\w+):\t(.*)", box.out("cat /proc/self/status")))
    masks = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb", "SigBlk", "SigIgn")
    assert {status[name] for name in masks} == {"0" * 16}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_only_three_descriptors_reach_the_command(box):
    with open(box.top / "leak", "w") as leak:
        assert box.out("ls /proc/$$/fd; true", pass_fds=[leak.fileno()]).split() == ["0", "1", "2"]


def test_init_and_host_processes_are_out_of_reach(box):
    for flags in ((), ("--waive", "landlock")):
        result = box.run("cat /proc/1/environ /proc/1/maps; ls /proc/1/root/ /proc/1/fd/; kill -KILL 1; "
                         f"kill -0 {os.getpid()} || echo alone", "--auto", *flags)
        lines = result["stdout"].split()
        assert [line for line in lines if not line.startswith("/proc") and not line.isdigit()] == ["alone"]
    # The kernel gives root the entries of a process that is not dumpable, and an ordinary user's sandbox has no root.
    assert box.out("stat -c %u /proc/1/environ") == ("65534\n" if os.geteuid() else "0\n")


def test_process_limits_have_hard_equal_to_soft(box):
    flags = ("--nofile", "64", "--cpu-seconds", "100", "--file-size", "1M")
    assert box.out("for f in c n t f; do ulimit -S$f; ulimit -H$f; done", *flags).split() == [
        "0", "0", "64", "64", "100", "100", "1024", "1024"]


def test_a_command_that_its_limit_of_processor_time_ends_is_told_so(box):
    for script, is_told in ("sh -c 'while :; do :; done'; exit", True), ("sh -c 'kill -KILL $$'; exit", False):
        result = box.run(script, "--cpu-seconds", "1")
        assert (result["exit_code"], "--cpu-seconds 1" in str(result["notes"])) == (137, is_told)


def test_a_low_descriptor_limit_holds_while_the_user_has_more_in_flight(box):
    sender, receiver = socket.socketpair()
    with sender, receiver, open(os.devnull) as file:
        socket.send_fds(sender, [b"x"], [file.fileno()] * 20)
        assert box.out("ulimit -n", "--nofile", "16") == "16\n"


def test_core_dumps_are_off_whatever_the_caller_allows(box):
    script = "awk '/core file/ { print $5, $6 }' /proc/self/limits"
    assert box.out(script, wrapper=["prlimit", "--core=4096"]) == "1 1\n"
    assert box.out(script, wrapper=["prlimit", "--core=0"]) == "0 0\n"


def test_system_calls_are_held_to_the_allow_list(box):
    box.host(f"cp {program('try_calls')} .")
    inside = dict(line.split() for line in box.out("./try_calls").splitlines())
    outside = dict(line.split() for line in box.host("./try_calls").splitlines())
    refused = {"clone-user": "EPERM", "clone3": "ENOSYS", "unshare-user": "EPERM", "setns": "EPERM", "mount": "EPERM",
               "open_tree": "ENOSYS", "bpf": "EPERM", "keyctl": "EPERM", "io_uring": "ENOSYS", "tiocsti": "EPERM",
               "tiocsti-high": "EPERM", "tioclinux": "EPERM", "vsock": "EAFNOSUPPORT", "vsock-high": "EAFNOSUPPORT",
               "other-pair": "EAFNOSUPPORT"}
    if platform.machine() == "x86_64":
        refused |= {"32-tiocsti": "EPERM", "32-socketcall": "EAFNOSUPPORT", "32-vsock": "EAFNOSUPPORT",
                    "32-unshare": "EPERM", "32-socketcall-pair": "EAFNOSUPPORT"}
    assert inside == {**outside, **refused}
    # These can give the same answer unfiltered, on a kernel that lacks or restricts them.
    assert {name for name in refused if outside[name] == inside[name]} <= {"bpf", "io_uring"}


def test_the_result_lists_what_was_enforced_and_waived(box):
    result = box.run("true")
    assert {"landlock", "seccomp", "cgroup", "network-namespace"} <= set(result["enforced"]) and result["waived"] == []
    result = box.run("true", "--waive", "cgroup", "--waive", "landlock")
    assert result["waived"] == ["cgroup", "landlock"] and not {"landlock", "cgroup", "memory"} & set(result["enforced"])
    assert "waived: cgroup" in box.stile("run", "--waive", "cgroup", "true").stderr
