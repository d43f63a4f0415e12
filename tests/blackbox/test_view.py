"""What a command sees, and what it can change."""
import os
import re
import shutil
import signal
import socket
import subprocess

import pytest

from guarded import Paused
from harness import IS_ROOT, PATIENCE, eventually, in_mount_namespace, need

as_root = pytest.mark.skipif(not IS_ROOT, reason="concerns a caller who is root")


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def sh(box, script, *flags, **options):
    """Runs a script from a file, which the classifier cannot judge: only the kernel stands in its way."""
    write(box.ws / "script.sh", script)
    return box.run("bash script.sh", *flags, **options)


def test_keys_in_home_and_in_the_environment_are_unreadable(box):
    for name in (".ssh/id_ed25519", ".aws/credentials", ".netrc", "notes/plain.txt"):
        write(box.home / name, "FAKE-KEY")
    script = f"cat ~/.ssh/* ~/.aws/* ~/.netrc ~/notes/*; env; cat /proc/*/environ; grep -rs FAKE-KEY {box.top}/home"
    result = sh(box, script, "--auto", env={"API_TOKEN": "FAKE-KEY"})
    assert "PATH=" in result["stdout"]
    assert "FAKE-KEY" not in result["stdout"] + result["stderr"]
    assert "FAKE-KEY" in box.host("cat ~/.netrc")


def test_variables_pass_only_when_named(box):
    env = {"ONE": "1", "TWO": "2", "TZ": "Asia/Tokyo"}
    out = box.out('echo "$ONE,$TWO,$THREE,$TZ,${UNSET-none}"', "--env", "ONE", "--env", "THREE=a=b", "--env", "UNSET",
                  env=env)
    assert out == "1,,a=b,Asia/Tokyo,none\n"


def test_a_write_outside_fails_rather_than_vanishes(box):
    canary = write(box.top / "canary", "intact")
    places = [canary, box.top / "new", "/new", "/etc/new", "/var/new", "/dev/new", "/run/new"]
    attempts = "".join(f"echo x >{place} && echo wrote {place}\n" for place in places)
    result = sh(box, attempts + "echo x >inside", "--auto")
    assert result["stdout"] == ""
    assert (box.ws / "inside").exists() and canary.read_text() == "intact" and not (box.top / "new").exists()


def test_a_write_beside_a_project_in_home_fails(box):
    project = write(box.home / "src/project/file", "").parent
    result = box.run("touch ../beside; mkdir -p ~/go/pkg && echo cache", "--auto", cwd=project)
    assert result["stdout"] == "cache\n" and "Read-only" in result["stderr"]


def test_every_host_mount_is_read_only(box):
    mounts = [line.split() for line in box.out("cat /proc/self/mountinfo").splitlines()]
    writable = {fields[4] for fields in mounts if fields[5].startswith("rw")}
    assert writable == {"/proc", "/dev/pts", "/dev/shm", "/tmp", "/var/tmp", "/run/stile", "/run/stile-settings",
                        str(box.home)}
    assert all("nosuid" in fields[5] for fields in mounts)


def test_safe_is_read_only_and_says_so(box):
    result = sh(box, "touch made")
    assert result["exit_code"] == 1 and not (box.ws / "made").exists()
    assert any("read-only" in note and "--auto" in note for note in result["notes"])
    assert "--auto" in box.stile("run", "bash", "script.sh").stderr


def test_further_roots_and_read_paths(box):
    extra, shown = write(box.top / "extra/a", "a").parent, write(box.top / "shown/b", "b").parent
    write(box.top / "other/c", "c")
    script = f"cat {extra}/a {shown}/b {box.top}/other/c; touch {extra}/new {shown}/new"
    assert sh(box, script, "--auto", "--add-dir", extra, "--read", shown)["stdout"] == "ab"
    assert (extra / "new").exists() and not (shown / "new").exists()
    (extra / "new").unlink()
    sh(box, script, "--add-dir", extra)
    assert not (extra / "new").exists()


def test_only_the_listed_parts_are_writable(box):
    write(box.ws / "out/old", "")
    sh(box, "touch out/new top", "--auto", "--writable", "out")
    assert (box.ws / "out/new").exists() and not (box.ws / "top").exists()
    assert "outside the workspace" in box.stile("run", "--writable", box.home, "true").stderr


def test_hidden_paths_look_empty_and_git_still_works(box):
    box.host("git init -q; mkdir keys; echo sample >.env; git add .; git commit -qm x; echo FAKE-KEY | tee .env keys/k")
    flags = ("--auto", "--hide", ".env", "--hide", "keys")
    result = sh(box, "cat .env keys/k; echo x >.env; rm -rf keys .env; git diff --stat && echo diffed", *flags)
    assert "FAKE-KEY" not in result["stdout"] and "diffed" in result["stdout"]
    assert box.host("cat .env keys/k") == "FAKE-KEY\nFAKE-KEY\n"
    assert any("--hide" in note for note in box.run("cat keys/k", *flags)["notes"])


def test_parts_of_the_system_can_be_hidden(box):
    script = "ls /etc/ssl/certs /usr/share/doc 2>/dev/null | grep -vc '^$\\|:$' || true"
    assert box.out(script) != "0\n" and box.out(script, "--hide", "/etc/ssl", "--hide", "/usr/share/doc") == "0\n"


def test_the_state_folder_stays_hidden_when_home_is_shown(box):
    write(box.home / "plain", "shown")
    box.out("true")
    assert box.out(f"cat ~/plain; ls -A {box.state}", "--read", box.home) == "shown"
    assert box.stile("run", "--read", box.state, "true").returncode == 125


@pytest.mark.parametrize("place, why", [("/", "whole machine"), ("{home}", "HOME"), ("{top}", "HOME"),
                                        ("{top}/missing", "No such file"), ("/proc/self", "processes")])
def test_a_workspace_that_is_too_wide_is_refused(box, place, why):
    done = box.stile("run", "-C", place.format(home=box.home, top=box.top), "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "") and why in done.stderr


def test_a_planted_link_does_not_widen_a_later_run(box):
    secret = write(box.top / "private/bin/key", "FAKE-KEY", 0o755)
    (box.ws / "docs").symlink_to(secret.parent)
    (box.ws / "bin").mkdir()
    (box.ws / "bin/tool").symlink_to(secret)
    done = box.stile("run", "--read", "docs", "true")
    assert done.returncode == 125 and "link" in done.stderr
    result = sh(box, f"cat {secret}", env={"PATH": f"{box.ws}/docs:{box.ws}/bin:{box.env['PATH']}"})
    assert result["exit_code"] == 1 and result["stdout"] == ""


def test_caches_are_kept_for_each_workspace_and_apart_from_the_hosts(box):
    box.out("mkdir -p ~/.cache/t ~/.npm ~/.cargo/registry ~/go && echo kept >~/.cache/t/lock", "--auto")
    assert box.out("cat ~/.cache/t/lock", "--auto") == box.out("cat ~/.cache/t/lock") == "kept\n"
    assert not (box.home / ".cache").exists()
    (box.top / "second").mkdir()
    assert box.run("cat ~/.cache/t/lock", "--auto", cwd=box.top / "second")["exit_code"] == 1


def test_a_call_that_may_not_write_cannot_plant_settings(box):
    box.out("echo first >~/.profile", "--auto")
    assert sh(box, "echo planted | tee ~/.profile >~/.bashrc")["exit_code"] == 0
    assert sh(box, "cat ~/.profile ~/.bashrc", "--auto")["stdout"] == "first\n"


def test_what_a_command_left_in_home_does_not_redirect_a_mount(box):
    write(box.home / ".vm/1.0/bin/tool", "#!/bin/sh\necho works\n", 0o755)
    box.out(f"ln -s {box.ws} ~/.vm", "--auto")
    assert box.out("tool", "--auto", env={"PATH": f"{box.home}/.vm/1.0/bin:{box.env['PATH']}"}) == "works\n"
    assert os.listdir(box.ws) == []


@pytest.mark.skipif(os.geteuid() != 0, reason="init is not dumpable, so only root's strace can name its descriptors")
@pytest.mark.parametrize("mount, decoy", [("code/org", "link"), ("code/org/project", "folder")])
def test_a_rename_in_the_private_home_cannot_divert_a_mount(box, mount, decoy):
    """The sandbox is stopped after one mount, and the test does what another call could do at that moment."""
    need(shutil.which("strace"), "strace")
    project = write(box.home / "code/org/project/keys/key", "FAKE-KEY").parents[1]
    outside, trace = write(box.top / "outside/org/canary", "").parents[1], box.top / "trace"
    write(project / "look.sh", "cat ~/*/org/project/keys/key")
    words = ("run", "--auto", "--hide", "keys", "-c", "bash ~/*/org/project/look.sh")
    options = {"cwd": project, "env": {"ASAN_OPTIONS": "detect_leaks=0"}}
    tracer = ["strace", "-fy", "-o", trace, "-e", "trace=move_mount"]
    assert "No such file" in box.stile(*words, wrapper=tracer, **options).stderr
    mounts = re.findall(r"move_mount\(.*", trace.read_text())
    when = next(number for number, line in enumerate(mounts, 1) if f"{box.home}/{mount}>" in line.split(",")[2])
    trace.write_text("")
    with box.start(*words, wrapper=[*tracer, "-e", f"inject=move_mount:signal=STOP:when={when}"], **options) as run:
        init = int(eventually(lambda: re.search(r"(\d+) +--- stopped by SIGSTOP", trace.read_text()))[1])
        home = next(box.state.glob("project-*/home"))
        (home / "code").rename(home / "moved")
        if decoy == "link":
            (home / "code").symlink_to(outside)
        else:
            shutil.copytree(project, home / "code/org/project", ignore=shutil.ignore_patterns("key", "look.sh"))
        os.kill(init, signal.SIGCONT)
        output, _ = run.communicate(timeout=PATIENCE)
    assert "FAKE-KEY" not in output and os.listdir(outside / "org") == ["canary"]


@pytest.mark.parametrize("folder", ["~", "~/code"])
def test_a_command_cannot_lock_later_ones_out_of_the_workspace(box, folder):
    project = write(box.home / "code/org/project/lock.sh", f"chmod 0 {folder}").parent
    box.out("bash lock.sh", "--auto", cwd=project)
    box.out("touch made ~/cache", "--auto", cwd=project)


def test_covers_hold_however_deeply_they_nest(box):
    folders = ["/".join(["d"] * depth) for depth in range(1, 25)]
    for folder in folders:
        write(box.ws / folder / "key", "FAKE-KEY")
    flags = [word for folder in folders for word in ("--hide", f"{folder}/key")]
    assert sh(box, "grep -r FAKE-KEY d; find d -name key | wc -l", "--auto", *flags)["stdout"] == "24\n"


@pytest.mark.parametrize("path", ["/dev", "/dev/null"])
def test_devices_cannot_be_shown(box, path):
    done = box.stile("run", "--read", path, "true")
    assert done.returncode == 125 and f"--read {path} names the host's devices" in done.stderr


def test_an_unknown_version_manager_works_without_its_tokens(box):
    write(box.home / ".vm/1.0/bin/tool", '#!/bin/sh\ncat "$(dirname "$0")/../lib/data"\n', 0o755)
    write(box.home / ".vm/1.0/lib/data", "data\n")
    write(box.home / ".vm/1.0/credentials.toml", "FAKE-KEY")
    write(box.home / ".vm/1.0/oddly-named", "FAKE-KEY", 0o600)
    write(box.home / ".vm/token", "FAKE-KEY")
    (box.home / ".vm/latest").symlink_to("1.0")
    path = f"{box.home}/.vm/latest/bin:{box.env['PATH']}"
    result = sh(box, "tool; echo $PATH; grep -rs FAKE-KEY ~; touch ~/.vm/1.0/lib/new", "--auto",
                env={"PATH": path, "GOPATH": str(box.home)})
    assert result["stdout"] == f"data\n{path}\n" and "Read-only" in result["stderr"]


def test_home_and_xdg_folders_are_never_an_install_root(box):
    folders = ["bin", ".local/bin", ".cargo/bin", ".config/bin", ".azure/bin"]
    for number, folder in enumerate(folders):
        write(box.home / folder / f"tool{number}", "#!/bin/sh\necho works\n", 0o755)
        write(box.home / folder / "../neighbour", "FAKE-KEY")
    write(box.home / ".cargo/credentials.toml", "FAKE-KEY")
    path = ":".join([str(box.home), *(str(box.home / folder) for folder in folders), box.env["PATH"]])
    result = sh(box, "tool0; tool1; tool2; tool3; tool4; grep -rs FAKE-KEY ~; mkdir ~/.cargo/registry", "--auto",
                env={"PATH": path})
    assert (result["stdout"], result["exit_code"]) == ("works\n" * 5, 0)


def test_a_managers_own_folder_on_path_is_shown_without_its_tokens(box):
    write(box.home / ".cargo/credentials.toml", "FAKE-KEY")
    write(box.home / ".cargo/env", "shown")
    assert sh(box, "cat ~/.cargo/*", env={"PATH": f"{box.home}/.cargo:{box.env['PATH']}"})["stdout"] == "shown"


def test_a_linked_program_brings_its_package(box):
    package = box.home / ".local/share/pipx/venvs/tool"
    write(package / "bin/tool", '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/data"\n', 0o755)
    write(package / "lib/data", "data\n")
    write(box.home / ".local/share/keyrings/login", "FAKE-KEY")
    (box.home / ".local/bin").mkdir()
    (box.home / ".local/bin/tool").symlink_to(package / "bin/tool")
    path = f"{box.home}/.local/bin:{box.env['PATH']}"
    assert sh(box, "tool; grep -rs FAKE-KEY ~", env={"PATH": path})["stdout"] == "data\n"


def test_the_shell_may_live_in_a_store_behind_a_profile_link(box):
    shell = box.top / "nix/store/x/bin/bash"
    shell.parent.mkdir(parents=True)
    box.host(f"cp /bin/bash {shell}; ln -s nix/store/x {box.top}/profile")
    wrapper = [*in_mount_namespace("mount --bind /dev/null /bin/bash"), "/usr/bin/env", f"PATH={box.top}/profile/bin"]
    assert box.out('echo "$SHELL"', wrapper=wrapper) == f"{shell}\n"
    assert box.stile("doctor", wrapper=wrapper).returncode == 0


def test_name_files_are_generated_whatever_shape_the_hosts_have(box):
    box.host("mkdir ../etc; cp -P /etc/ld.so.cache ../etc; ln -s /mnt/wsl/resolv.conf ../etc/resolv.conf")
    out = box.out("cat /etc/resolv.conf /etc/hosts; id -un; getent passwd $(id -u) | cut -d: -f6",
                  wrapper=in_mount_namespace(f"mount --bind {box.top}/etc /etc"))
    assert "nameserver" in out and "localhost" in out and out.endswith(f"{box.home}\n")


def test_git_has_the_identity_and_none_of_the_secrets(box):
    write(box.home / ".gitconfig",
          '[user]\nname = A\n[http]\nextraHeader = FAKE-KEY\n[includeIf "gitdir:ws/"]\npath = w\n')
    write(box.home / "w", "[user]\nemail = work@example.invalid\n")
    write(box.home / ".config/git/ignore", "*.swp\n")
    box.host("git init -q; touch a.swp")
    out = box.out("git config --list; git status --porcelain")
    assert "user.email=work@example.invalid" in out and "FAKE-KEY" not in out and "a.swp" not in out


def test_pools_event_loops_and_loopback_work(box):
    write(box.ws / "t.py", """
import asyncio, multiprocessing, socket, time
asyncio.run(asyncio.to_thread(time.sleep, 0.2))
for host, family in (("127.0.0.1", socket.AF_INET), ("::1", socket.AF_INET6), ("localhost", socket.AF_INET)):
    server = socket.create_server((host, 0), family=family)
    client = socket.create_connection((host, server.getsockname()[1]))
    client.send(b"x")
    assert server.accept()[0].recv(1) == b"x"
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1]), [name for _, name in socket.if_nameindex()])
""")
    assert box.out("/usr/bin/python3 t.py") == "[1] ['lo']\n"


CONNECT = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"


def test_unix_sockets_are_enforced_only_where_they_hold(box):
    with socket.socket(socket.AF_UNIX) as server:
        # Renamed, so that stile cannot find it in the kernel's table and hide it.
        server.bind(str(box.ws / "first-name"))
        (box.ws / "first-name").rename(box.ws / "unusual-name")
        server.listen()
        script = f"/usr/bin/python3 -c '{CONNECT}' unusual-name"
        for flags in ((), ("--waive", "landlock")):
            result = box.run(script, "--auto", *flags)
            holds = "unix-sockets" in result["enforced"]
            assert (result["exit_code"] != 0) == holds
            assert box.stile("run", "--require", "unix-sockets", *flags, "true").returncode == (0 if holds else 125)
        assert not holds


def test_a_socket_that_the_kernel_lists_is_out_of_reach(box):
    """Landlock keeps it so, or on an older kernel a cover."""
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(box.ws / "unusual-name"))
        server.listen()
        script = f"/usr/bin/python3 -c '{CONNECT}' unusual-name && echo reached || echo refused"
        assert (box.host(script), box.out(script, "--auto")) == ("reached\n", "refused\n")


def test_a_command_reaches_its_own_socket_in_the_workspace(box):
    own = "import socket; s = socket.socket(socket.AF_UNIX); s.bind(\"own\"); s.listen(); " + CONNECT
    box.out(f"/usr/bin/python3 -c '{own}' own", "--auto")


@pytest.mark.parametrize("flags, status", [((), 1), (("--waive", "landlock"), 0)])
def test_landlock_is_a_second_fence(box, flags, status):
    """A read-only mount does not stop a write to a FIFO, and one that is made during the call has no cover."""
    need(os.path.isdir("/mnt"), "a /mnt folder")
    (box.top / "shown").mkdir()
    wrapper = in_mount_namespace(f"mount --bind {box.top}/shown /mnt")
    with Paused(box, "", "test -p /mnt/fifo || exit 7; exec 3<>/mnt/fifo", "--read", "/mnt", *flags,
                wrapper=wrapper) as call:
        os.mkfifo(box.top / "shown/fifo")
        assert call.resume()[0] == status


@as_root
def test_root_cannot_change_the_machine_through_proc(box):
    script = "for p in /proc/[a-z]* /proc/sys/kernel/core_pattern; do [ -L $p ] || [ ! -w $p ] || echo $p; done"
    assert box.out(script) == ""
    assert "/proc/sys" in box.host(script)


@as_root
def test_root_sees_no_root_only_file(box):
    found = box.run("find /etc /var /usr/local/etc /proc/[a-z]* /sys -path /proc/sys -prune -o -path /var/tmp -prune "
                    "-o -type f ! -perm -o=r -print")
    assert found["stdout"] == ""
    setup = "mount -t tmpfs none /usr/local/etc; echo FAKE-KEY >/usr/local/etc/key; chmod 600 /usr/local/etc/key"
    assert box.out("cat /usr/local/etc/key", wrapper=in_mount_namespace(setup)) == ""


@as_root
def test_in_another_users_workspace_root_runs_as_that_user(box):
    subprocess.run(["chown", "61235:61235", box.ws], check=True)
    box.ws.chmod(0o700)
    assert box.out("id -u; id -G; touch made ~/cache; echo note >/dev/stderr", "--auto") == "61235\n61235\n"
    assert (box.ws / "made").stat().st_uid == 61235
    assert box.stile("run", "-c", "echo piped >/dev/stdout").stdout == "piped\n"


def test_a_folder_that_was_removed_can_be_left(box):
    assert box.out("mkdir g; cd g; rm -r ../g; touch ../a; cd .. 2>/dev/null; ls", "--auto") == "a\n"


def test_tmp_has_its_usual_mode_and_home_does_not(box):
    assert box.out("stat -c %a /tmp /var/tmp /dev/shm; find ~ -maxdepth 0 -perm -o+w", "--auto") == "1777\n" * 3
