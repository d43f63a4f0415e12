"""What benchmark cases share: a scratch HOME and workspace, interleaved timing, and the table of results."""
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]


@dataclass
class Row:
    name: str
    value: float
    unit: str
    target: str = ""
    met: bool | None = None


@dataclass
class Bench:
    build: Path
    top: Path  # scratch space of this case's own, removed afterwards
    quick: bool  # few repetitions: enough to see that the case works
    rows: list[Row] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.stile = str(self.build / "stile")
        self.home = self.folder("home")
        self.ws = self.folder("ws")
        self.env = {"HOME": str(self.home), "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "LANG": "C.UTF-8"}
        for name in ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"):
            if name in os.environ:
                self.env[name] = os.environ[name]

    def folder(self, name: str) -> Path:
        path = self.top / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def fill(self, folder: Path, count: int) -> None:
        """Makes `count` small files, 100 to a folder and 50 such folders to a parent."""
        for number in range(count):
            parent = folder / f"p{number // 5000}" / f"d{number // 100}"
            if number % 100 == 0:
                parent.mkdir(parents=True, exist_ok=True)
            (parent / f"f{number}.txt").write_text(f"file {number}\n")

    def command(self, *argv: str | Path) -> Callable[[], None]:
        """An action that starts a program the cheapest way, with its streams on /dev/null. It must succeed."""
        words = [str(word) for word in argv]
        program = shutil.which(words[0], path=self.env["PATH"]) or words[0]
        streams = [(os.POSIX_SPAWN_OPEN, fd, "/dev/null", os.O_RDWR, 0) for fd in (0, 1, 2)]

        def run() -> None:
            if os.waitpid(os.posix_spawn(program, words, self.env, file_actions=streams), 0)[1] != 0:
                again = subprocess.run(words, env=self.env, capture_output=True, text=True, check=False)
                raise RuntimeError(f"{words} failed; run again, it said: {again.stderr}")

        return run

    def bubblewrap(self, workspace: Path) -> list[str]:
        """bubblewrap with stile's namespaces and a similar view. The command follows."""
        words = ["bwrap", "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-net",
                 "--unshare-cgroup", "--die-with-parent", "--new-session", "--cap-drop", "ALL",
                 "--ro-bind", "/usr", "/usr"]
        for name in ("/bin", "/sbin", "/lib", "/lib64"):
            if os.path.islink(name):
                words += ["--symlink", os.readlink(name), name]
            else:
                words += ["--ro-bind-try", name, name]
        for name in ("alternatives", "ssl/certs", "ld.so.cache", "localtime", "passwd", "group", "hosts",
                     "nsswitch.conf"):
            words += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
        return [*words, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp",
                "--tmpfs", str(self.home), "--bind", str(workspace), str(workspace), "--chdir", str(workspace), "--"]

    def samples(self, actions: Mapping[str, Callable[[], object]], rounds: int,
                pause: float = 0.0) -> dict[str, list[float]]:
        """Milliseconds of each run of each action. They take turns, so that a busy moment costs all of them alike."""
        times: dict[str, list[float]] = {name: [] for name in actions}
        rounds = min(rounds, 5) if self.quick else rounds
        warm_up = max(1, rounds // 20)
        for _ in range(warm_up + rounds):
            for name, action in actions.items():
                if pause:
                    time.sleep(pause)
                start = time.perf_counter()
                action()
                times[name].append((time.perf_counter() - start) * 1000)
        return {name: values[warm_up:] for name, values in times.items()}

    def race(self, actions: Mapping[str, Callable[[], object]], rounds: int = 300,
             pause: float = 0.0) -> dict[str, float]:
        """The median of each action's samples."""
        return {name: statistics.median(values) for name, values in self.samples(actions, rounds, pause).items()}

    def report(self, name: str, value: float, unit: str = "", *, at_most: float | None = None,
               at_least: float | None = None) -> None:
        """Adds a row. A ratio to a peer has the unit "x"."""
        row = Row(name, value, unit)
        if at_most is not None:
            row.target, row.met = f"at most {at_most:g}", value <= at_most
        if at_least is not None:
            row.target, row.met = f"at least {at_least:g}", value >= at_least
        self.rows.append(row)
        figure = f"{value:,.0f}" if value >= 100 else f"{value:.3f}" if unit == "x" else f"{value:.3g}"
        verdict = f"{row.target}: {'met' if row.met else 'MISSED'}" if row.target else ""
        print(f"  {name:<66} {figure:>9} {unit:<8} {verdict}".rstrip(), flush=True)

    def skip(self, why: str) -> None:
        print(f"  skipped: {why}", flush=True)


def peak_memory(command: Sequence[str], env: Mapping[str, str], stdout: int) -> float:
    """The largest resident size, in MB, that the process itself is seen to reach."""
    peak = 0
    with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=stdout) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    peak = int(line.split()[1])
            time.sleep(0.005)
    if process.returncode != 0:
        raise RuntimeError(f"{command} failed")
    return peak * 1024 / 1e6
