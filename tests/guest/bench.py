"""bench.py [ROUNDS]: what each cgroup backend of this machine adds to `stile run -- true`.

With systemd it also times `systemd-run --user --scope` around bubblewrap, with the same limits, and fails unless stile
is faster. `scripts/test-guest bench` runs it in the guest. The cases take turns, so that load falls on all alike.
"""
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "blackbox"))
from cgroups import IS_V2, folders_of  # noqa: E402
from harness import STILE  # noqa: E402

LIMITED = [STILE, "run", "--memory", "1G", "--swap", "0", "--tasks", "512", "--cpu", "200", "--", "/bin/true"]
WAIVED = [STILE, "run", "--waive", "cgroup", "--", "/bin/true"]
SCOPE = ["systemd-run", "--user", "--scope", "--quiet", "--collect"]
PEER = [*SCOPE, "-pMemoryMax=1G", "-pMemorySwapMax=0", "-pTasksMax=512", "-pCPUQuota=200%",
        "bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc",
        "--symlink", "usr/bin", "/bin", "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64",
        "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--ro-bind", ".", "/work", "/bin/true"]
WARM_UP = 3
# Lets the kernel and systemd clear up after a run, so that the next one is not charged for it.
PAUSE = 0.3 if os.environ.get("STILE_GUEST") else 0.03


def milliseconds(command, cgroup=None):
    """From just before exec, in `cgroup` if there is one, until the exit."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            if cgroup:
                (cgroup / "cgroup.procs").write_text("0")
            os.write(writer, str(time.monotonic()).encode())
            os.execvp(command[0], command)
        finally:
            os._exit(127)
    status = os.waitpid(child, 0)[1]
    end = time.monotonic()
    os.close(writer)
    with open(reader) as start:
        assert status == 0, f"{command} failed"
        return (end - float(start.read())) * 1000


def compare(cases, rounds):
    """Prints a table, and gives the medians. The first case is the base."""
    times = {name: [] for name in cases}
    for _ in range(WARM_UP + rounds):
        for name, case in cases.items():
            times[name].append(milliseconds(*case))
            time.sleep(PAUSE)
    quartiles = {name: statistics.quantiles(taken[WARM_UP:]) for name, taken in times.items()}
    base = next(iter(quartiles.values()))[1]
    print(f"\n{'ms, ' + str(rounds) + ' rounds':32}{'median':>9}{'quartiles':>19}{'added':>9}")
    for name, (low, median, high) in quartiles.items():
        print(f"{name:32}{median:9.2f}{low:10.2f}{high:9.2f}{median - base:9.2f}", flush=True)
    return [median for _, median, _ in quartiles.values()]


def inside_a_delegated_scope(rounds):
    top = folders_of("self")["memory"]
    leaf, given = top / "stile-supervisor", top / "given"
    leaf.mkdir()
    (leaf / "cgroup.procs").write_text("0")
    (top / "cgroup.subtree_control").write_text("+memory +pids +cpu")
    given.mkdir()
    os.setxattr(given, "user.delegate", b"1")
    compare({"--waive cgroup": (WAIVED,), "delegated v2, leaf prepared": (LIMITED,),
             "delegated v2, stile alone in it": (LIMITED, given)}, rounds)


def main():
    rounds = int(sys.argv[1]) if sys.argv[1:] else 30
    if sys.argv[2:] == ["delegated"]:
        return inside_a_delegated_scope(rounds)
    script = Path(__file__).resolve()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as top:
        os.environ["HOME"] = f"{top}/home"
        os.mkdir(f"{top}/home")
        os.mkdir(f"{top}/work")
        os.chdir(f"{top}/work")
        if not IS_V2:
            compare({"--waive cgroup": (WAIVED,), "cgroup v1": (LIMITED,)}, rounds)
            return None
        _, ours, peer = compare(
            {"--waive cgroup": (WAIVED,), "systemd scope": (LIMITED,), "systemd-run + bubblewrap": (PEER,)}, rounds)
        subprocess.run([*SCOPE, "-pDelegate=yes", sys.executable, script, str(rounds), "delegated"], check=True)
        print(f"\nstile in a scope takes {ours / peer:.2f} of the time of systemd-run around bubblewrap")
        return None if ours < peer else "stile is not the faster"


if __name__ == "__main__":
    sys.exit(main())
