"""Each way in which a systemd machine starts stile, and each way in which limits can be unavailable there."""
import contextlib
import json
import pwd
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from cgroups import MOUNT, stile_cgroups
from harness import PATIENCE, SOURCE, STILE, eventually, program

MANAGER = MOUNT / "user.slice/user-1000.slice/user@1000.service"
RUNAWAY = ("--memory", "32M", "--", "./consume", "memory", "128")


def shell(script):
    return subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.PIPE, text=True).stdout


class Host:
    """Starts stile as `user`, behind the words that `launch` makes of its command line."""

    def __init__(self, user, launch, stile=STILE):
        self.launch = launch
        self.stile_path = stile
        self.ws = Path(tempfile.mkdtemp(dir="/var/tmp"))
        shutil.copy(program("consume"), self.ws)
        shutil.chown(self.ws, user, user)

    def start(self, command, *args):
        words = self.launch([str(self.stile_path), command, "-C", str(self.ws), *args])
        pipe = subprocess.PIPE
        return subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, text=True, cwd=self.ws)

    def stile(self, command, *args):
        run = self.start(command, *args)
        output, errors = run.communicate(timeout=PATIENCE)
        return subprocess.CompletedProcess(args, run.returncode, output, errors)

    def run(self, *args):
        done = self.stile("run", "--json", *args)
        assert done.stdout.startswith("{"), done.stderr
        return json.loads(done.stdout)

    def assert_limited(self, backend):
        result = self.run(*RUNAWAY)
        assert result["limit"] == "memory", result
        doctor = self.stile("doctor")
        assert doctor.returncode == 0 and backend in doctor.stdout, doctor.stdout
        return result

    def assert_refused(self, *words, flags=()):
        """The command does not run, and both the refusal and the doctor say all the words."""
        done = self.stile("run", "--auto", *flags, "--", "touch", "ran")
        assert done.returncode == 125 and not (self.ws / "ran").exists()
        doctor = self.stile("doctor", *flags)
        assert doctor.returncode != 0
        for word in words:
            assert word in done.stderr and word in " ".join(doctor.stdout.split())


def as_user(user):
    """As cron does it: the user's ids and a bare environment, in whatever cgroup the caller has."""
    return ["setpriv", "--reuid", user, "--regid", user, "--init-groups", "--reset-env"]


def login(user="tester", before="", **options):
    return Host(user, lambda words: ["runuser", "-l", user, "-c", f"exec {before} {shlex.join(words)}"], **options)


def service(*properties, before=()):
    return ["systemd-run", "--quiet", "--wait", "--pipe", "--collect", *before, *(f"-p{each}" for each in properties)]


def user_service(*properties):
    start = [*as_user("tester"), "env", "XDG_RUNTIME_DIR=/run/user/1000", *service(*properties, before=["--user"])]
    return Host("tester", lambda words: start + words)


def behind(user, *prefix):
    return Host(user, lambda words: [*prefix, *words])


@pytest.fixture(autouse=True)
def nothing_remains():
    yield
    eventually(lambda: not stile_cgroups(MOUNT), "stile's cgroups to go")


@contextlib.contextmanager
def changed(path, value):
    before = Path(path).read_text()
    Path(path).write_text(value)
    try:
        yield
    finally:
        Path(path).write_text(before)


@pytest.fixture
def delegated():
    """A cgroup that was given to a user who has no manager, by hand, and a way to start things in it."""
    top = MOUNT / "by-hand"
    group = top / "given"
    shell(f"mkdir -p {group};"
          f"echo +memory +pids +cpu | tee {MOUNT}/cgroup.subtree_control {top}/cgroup.subtree_control;"
          f"cd {group}; chown busless . cgroup.procs cgroup.subtree_control")
    yield group, ["sh", "-c", f'echo 0 >{group}/cgroup.procs && exec "$@"', "sh"]
    shell(f"find {top} -depth -type d -delete")


WITHOUT_SYSTEMD = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /run && exec "$@"', "sh"]


@pytest.mark.parametrize("host, backend", [
    (login, "systemd scope"),
    (user_service, "systemd scope"),
    (lambda: behind("tester", *as_user("tester")), "systemd scope"),
    (lambda: behind("root", "env", "HOME=/root"), "systemd scope"),
    (lambda: user_service("Delegate=yes"), "delegated cgroup v2"),
    (lambda: behind("busless", *service("User=busless", "Delegate=yes")), "delegated cgroup v2"),
], ids=["login", "user-service", "no-variables", "root", "delegated-user-service", "delegated-system-service"])
def test_limits_hold_with_no_set_up(host, backend):
    assert {"memory", "swap", "tasks", "cpu"} <= set(host().assert_limited(backend)["enforced"])


def test_swap_is_used_only_when_allowed():
    host = login()
    assert host.run("--memory", "32M", "--", "./consume", "memory", "48")["limit"] == "memory"
    assert host.run("--memory", "32M", "--swap", "128M", "--", "./consume", "memory", "48")["exit_code"] == 0


def test_swap_without_accounting_is_refused():
    host = login(before="strace -o /dev/null -P memory.swap.max -e inject=openat:error=ENOENT")
    host.assert_refused("has swap", "--swap none")
    assert "swap" not in host.run("--swap", "none", "true")["enforced"]


def test_limits_outlast_a_reload_of_the_manager():
    run = login().start("run", "--memory", "32M", "-c", "echo started; read; exec ./consume memory 128 >/dev/null")
    assert run.stdout.readline() == "started\n"
    shell("runuser -l tester -c 'systemctl --user daemon-reload'")
    run.communicate("\n", timeout=PATIENCE)
    assert run.returncode == 137


def test_a_crash_does_not_start_the_hosts_crash_handler():
    dump, crash = Path("/run/dump"), "kill -SEGV $$"
    with changed("/proc/sys/kernel/core_pattern", f"|/usr/bin/touch {dump}"), \
            changed("/proc/sys/kernel/core_pipe_limit", "1"):
        assert login().run("-c", crash)["signal"] == 11 and not dump.exists()
        subprocess.run(["sh", "-c", f"ulimit -c 0; {crash}"], check=False)
        assert dump.exists()


def test_the_right_to_real_time_priority_does_not_pass():
    host = behind("root", "prlimit", "--rtprio=5", "env", "HOME=/root")
    assert host.run("-c", "ulimit -Hr")["stdout"] == "0\n"


def test_no_user_bus():
    host = behind("busless", *service("User=busless"))
    host.assert_refused("no user bus", "enable-linger 1001", "--waive cgroup")
    assert host.run("--waive", "cgroup", "true")["waived"] == ["cgroup"]
    assert not Path("/var/lib/systemd/linger/busless").exists() and not Path("/run/user/1001").exists()


def test_systemd_refuses_the_scope():
    with changed(MANAGER / "app.slice/cgroup.max.depth", "0"):
        login().assert_refused("systemd refused the scope", "journalctl --user")
    assert "stile-" not in shell("runuser -l tester -c 'systemctl --user list-units --all'")


def test_the_helper_is_missing():
    alone = Path(tempfile.mkdtemp(dir="/opt"))
    alone.chmod(0o755)
    shutil.copy(f"{STILE}-launcher", alone)
    login(stile=shutil.copy(STILE, alone)).assert_refused("stile-scope", "Install stile again")


@contextlib.contextmanager
def user_without(name, controllers):
    """A user whose manager lacks controllers: `cpu` is how systemd before version 252 sets every user up."""
    shell(f"useradd --create-home {name}")
    uid = pwd.getpwnam(name).pw_uid
    shell(f"systemctl set-property --runtime user-{uid}.slice DisableControllers='{controllers}';"
          f"loginctl enable-linger {name}; systemctl start user@{uid}.service")
    try:
        yield login(name)
    finally:
        shell(f"loginctl disable-linger {name}")


def test_controllers_that_are_not_delegated():
    with user_without("narrow", "cpu pids") as host:
        host.assert_refused("not delegated", ": pids", "Delegate=cpu memory pids", "--tasks none")
        host.assert_refused("not delegated", ": cpu", "--cpu none", flags=("--tasks", "none", "--cpu", "50"))
        result = host.run("--tasks", "none", *RUNAWAY)
        assert result["limit"] == "memory" and not {"cpu", "tasks"} & set(result["enforced"])
        doctor = host.stile("doctor", "--tasks", "none")
        assert doctor.returncode == 0 and "cpu controller is not delegated" in doctor.stdout


def test_no_systemd():
    behind("busless", *WITHOUT_SYSTEMD, *as_user("busless")).assert_refused("no systemd", "is not writable")


def test_root_in_the_root_cgroup_without_systemd():
    enter = ["sh", "-c", f'echo 0 >{MOUNT}/cgroup.procs && exec "$@"', "sh"]
    assert behind("root", *enter, *WITHOUT_SYSTEMD, "env", "HOME=/root").run(*RUNAWAY)["limit"] == "memory"


def test_a_cgroup_delegated_by_hand_is_left_as_it_was(delegated):
    group, enter = delegated
    behind("busless", *enter, *WITHOUT_SYSTEMD, *as_user("busless")).assert_limited("delegated cgroup v2")
    assert not stile_cgroups(group) and (group / "cgroup.subtree_control").read_text().strip() == ""


def test_no_other_process_is_moved(delegated):
    group, enter = delegated
    with_parent = ["sh", "-c", '"$@"; exit $?', "sh"]
    host = behind("busless", *enter, *WITHOUT_SYSTEMD, *as_user("busless"), *with_parent)
    host.assert_refused("holds other processes", "stile-supervisor")
    assert not stile_cgroups(group)


def test_runs_share_a_prepared_leaf_and_sweep_each_other(delegated):
    group, _ = delegated
    leaf = group / "stile-supervisor"
    leaf.mkdir()
    host = behind("busless", "sh", "-c", f'echo 0 >{leaf}/cgroup.procs && exec "$@"', "sh", *as_user("busless"))
    living, killed = (host.start("run", "-c", "echo started; cat") for _ in range(2))
    assert living.stdout.readline() == killed.stdout.readline() == "started\n"
    killed.kill()
    killed.communicate(timeout=PATIENCE)
    assert len(stile_cgroups(group)) == 3
    assert host.run(*RUNAWAY)["limit"] == "memory"
    assert len(stile_cgroups(group)) == 2
    living.communicate(timeout=PATIENCE)
    assert living.returncode == 0 and stile_cgroups(group) == {leaf}


def container(enter, access):
    """What a runtime makes: a cgroup namespace, with its own cgroup at the top of the mount."""
    mount = f'umount {MOUNT} && mount -t cgroup2 none {MOUNT} && mount -o remount,bind,{access} {MOUNT} && exec "$@"'
    inside = ["unshare", "--cgroup", "sh", "-c", mount, "sh"]
    return behind("busless", *enter, *WITHOUT_SYSTEMD, *inside, *as_user("busless"))


def test_a_container_with_a_read_only_cgroup(delegated):
    group, enter = delegated
    shell(f"cd {group}; echo 512M >memory.max; echo 0 >memory.swap.max; echo 300 >pids.max; echo 150000 >cpu.max")
    host = container(enter, "ro")
    host.assert_refused("the container's own limits: memory 512 MiB, swap 0 B, tasks 300, CPU 150%", "--waive cgroup")
    enforced = set(host.run("--waive", "cgroup", "true")["enforced"])
    assert {"container:memory", "container:swap", "container:tasks", "container:cpu"} <= enforced
    assert "memory" not in enforced


def test_a_container_with_a_writable_cgroup(delegated):
    group, enter = delegated
    (group / "memory.max").write_text("1G")
    host = container(enter, "rw")
    host.assert_limited("delegated cgroup v2")
    assert "memory 768 MiB" in host.stile("doctor").stdout


@pytest.mark.parametrize("setting", ["kernel.unprivileged_userns_clone", "user.max_user_namespaces"])
def test_user_namespaces_switched_off(setting):
    with changed("/proc/sys/" + setting.replace(".", "/"), "0"):
        login().assert_refused(setting)


def test_the_apparmor_profile_attaches_and_leaves_the_sandbox_working():
    # This kernel and parser are older than the rule for user namespaces and the feature set that has it.
    lines = (SOURCE / "packaging/apparmor/stile").read_text().splitlines()
    known = [line for line in lines if line.strip() not in ("abi <abi/4.0>,", "userns,")]
    assert len(lines) - len(known) == 2
    Path("/run/stile.profile").write_text("\n".join(known) + "\n")
    shell(f"install -D -t /usr/local/bin {STILE}; install -D -t /usr/local/libexec/stile {STILE}-scope "
          f"{STILE}-launcher;"
          "apparmor_parser --replace --skip-cache /run/stile.profile")
    try:
        script = "cat /proc/self/attr/current; unshare --user true"
        installed = login(stile="/usr/local/bin/stile")
        result = installed.run("-c", script)
        assert result["stdout"] == "stile (unconfined)\n"
        assert result["exit_code"] != 0, "a command could use the permission that it inherits"
        assert installed.run(*RUNAWAY)["limit"] == "memory"
        assert login().run("-c", script)["stdout"] == "unconfined\n"
    finally:
        shell("apparmor_parser --remove /run/stile.profile; rm /usr/local/bin/stile")
