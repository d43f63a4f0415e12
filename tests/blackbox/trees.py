"""Whole trees, random changes to them and small disks, for the tests of undo and --stage."""
import contextlib
import json
import os
import shlex
import shutil
import stat
import subprocess
from pathlib import Path

from harness import IS_ROOT, beneath, eventually, need

KEEP = ("--auto", "--checkpoint")
STAGE = ("--auto", "--stage")
NAMES = ["a", "b", "c", "d e", ".env", "-x", "n\nl", "é"]
FILE_MODES = ["644", "600", "755", "444", "000", "200"]
FOLDER_MODES = ["755", "700", "555", "000", "311", "644"]


def snapshot(top):
    """Every path's mode and content. What the owner may not read is opened up for a moment."""
    found = {}

    def visit(path, name):
        mode = os.lstat(path).st_mode
        needed = 0o500 if stat.S_ISDIR(mode) else 0o400
        closed = mode & needed != needed and os.geteuid() != 0
        if closed:
            os.chmod(path, mode | needed)
        content = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
        found[name] = (oct(mode), content)
        for child in os.listdir(path) if stat.S_ISDIR(mode) else ():
            visit(path / child, os.path.normpath(f"{name}/{child}"))
        if closed:
            os.chmod(path, mode)

    visit(Path(top), ".")
    return found


def differences(before, after):
    return sorted((path for path in {*before, *after} if before.get(path) != after.get(path)), key=str.encode)


def random_script(rng, tree, steps, staged=False):
    """Shell commands on the paths of a snapshot. Many fail, which is as good a test. An overlay gives each name of a
    file a copy of its own, and mv cannot copy a folder that it may not read: `staged` leaves those out."""
    paths = sorted(set(tree) - {"."})
    folders = [path for path in sorted(tree) if stat.S_ISDIR(int(tree[path][0], 8))]
    lines = []
    for _ in range(steps):
        fresh = os.path.normpath(f"{rng.choice(folders)}/{rng.choice(NAMES)}")
        old, new = (shlex.quote("./" + path) for path in (rng.choice(paths or [fresh]), fresh))
        word = f"{rng.getrandbits(24):06x}"
        modes = [rng.choice(choices[:2] if staged else choices) for choices in (FOLDER_MODES, FILE_MODES)]
        choices = [
            f"[ -p {new} ] || echo {word} > {new}",
            f"[ -p {new} ] || seq {rng.choice([0, 3, 20000])} > {new}",
            f"[ -f {old} ] && echo {word} >> {old}",
            f"[ -f {old} ] && echo {word} 1<> {old}",
            f"[ -f {old} ] && sed -i s/1/{word}/ {old}",
            f"[ -f {old} ] && touch {old}",
            f"mkdir {new}",
            f"mkdir {new} && echo {word} > {new}/a",
            f"rm -rf {old}",
            f"rm -rf {old} && mkdir {old} && echo {word} > {old}/b",
            f"rm -rf {old} && echo {word} > {old}",
            f"[ -e {new} ] || mv -T {old} {new}" if staged else f"mv -fT {old} {new}",
            f"ln -sfT {shlex.quote(rng.choice(NAMES))} {new}",
            f"if [ -d {old} ]; then chmod {modes[0]} {old}; else chmod {modes[1]} {old}; fi",
            f"[ -f {old} ] && chmod {rng.choice(['755', '444'])} {old}",
        ]
        if not staged:
            choices += [f"ln -T {old} {new}", f"mkfifo {new}", f"ln -sfT /etc {new}.out"]
        lines.append(rng.choice(choices))
        paths.append(fresh)
    return "exec 2>/dev/null\n" + "\n".join(lines) + "\ntrue"


def seed_tree(top):
    for folder in ("", "a", "a/b", "c"):
        (top / folder).mkdir(exist_ok=True)
        for name in ("d e", ".env", "é"):
            (top / folder / name).write_text(f"1 {folder} {name}\n")


def succeed(box, *args, **options):
    done = box.stile(*args, **options)
    assert done.returncode == 0, done.stderr
    return done


def records(box, *args, **options):
    """What `stile changes` lists, newest first."""
    return [json.loads(line) for line in succeed(box, "changes", "--json", *args, **options).stdout.splitlines()]


def store(box):
    (found,) = beneath(box.state, "history")
    return found


def packs(box):
    """The files that hold stored contents."""
    return sorted(path for path in store(box).glob("packs/*") if not path.suffix)


def stored_bytes(box):
    return sum(path.stat().st_size for path in beneath(store(box)) if path.is_file())


def reboot(box):
    """Makes the store believe that it was last used before the machine started."""
    with open(store(box) / "lock", "r+b") as header:
        header.seek(16)
        header.write(b"another boot")


def wait_for_the_store(box, process):
    """Returns once the process has the store open, and so holds its lock or is about to wait for it."""
    def has_it_open():
        with contextlib.suppress(FileNotFoundError):
            return str(store(box) / "lock") in map(os.readlink, Path(f"/proc/{process.pid}/fd").iterdir())

    eventually(has_it_open, "the store to be opened")


def changed(mcp, command):
    result = mcp.call("terminal", command=command)
    assert (result["status"], result["changed_complete"]) == ("ok", True), result
    return result["changed"]


def traced(box, *options):
    """Options that run stile under strace, which writes to the file "trace"."""
    need(shutil.which("strace"), "strace")
    return {"wrapper": ("strace", "-f", "-qq", "-o", box.top / "trace", *options),
            "env": {"ASAN_OPTIONS": "detect_leaks=0"}}


def noted(result, *words):
    return any(all(word in note for word in words) for note in result["notes"])


class Disk:
    """A file system over a folder, in a mount namespace of its own. `options` put stile there."""

    def __init__(self, box, holder, path):
        self.holder, self.workspace = holder, box.ws
        self.path = Path(f"/proc/{holder.pid}/root{path}")
        enter = () if IS_ROOT else ("-U", "--preserve-credentials")
        self.options = {"wrapper": ("nsenter", "-t", holder.pid, *enter, "-m", "env", "-C", box.ws)}

    def run(self, script):
        """Runs a script in the workspace as that namespace shows it, with the right to mount. Gives its output."""
        command = shlex.join(["env", "-C", str(self.workspace), "sh", "-ec", script])
        self.holder.stdin.write(f'output=$({command} </dev/null); echo $? $output\n'.encode())
        self.holder.stdin.flush()
        status, *words = self.holder.stdout.readline().decode().split()
        assert status == "0", script
        return words

    def fill(self, spare=0):
        status = os.statvfs(self.path)
        with open(self.path / "filler", "ab") as filler:
            filler.write(bytes(status.f_bavail * status.f_bsize - spare))

    def free(self):
        (self.path / "filler").unlink()


@contextlib.contextmanager
def small_disk(box, path, kind="tmpfs", options="size=1M,mode=755"):
    unshare = ["unshare", "-m"] + ([] if IS_ROOT else ["-Uc", "--keep-caps"])
    script = f'mount -t {kind} -o {options} none "$0" && echo ready && exec sh'
    command = [*unshare, "sh", "-c", script, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=box.env) as holder:
        need(holder.stdout.readline() == b"ready\n", f"{kind} in a mount namespace")
        yield Disk(box, holder, path)
