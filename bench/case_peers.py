"""One-shot start-up beside bubblewrap, and beside Anthropic's srt and Codex's sandbox if they are on PATH.

Every sandbox starts a copy of /bin/true with a writable workspace and no network. All of them run with the scratch
HOME, in a network namespace that has only loopback.
"""
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness import Bench

BARE = "no sandbox"
ROUNDS = 40
SRT_SETTINGS = {"network": {"allowedDomains": [], "deniedDomains": []},
                "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}
CODEX_SANDBOX = ["sandbox", "--permission-profile", ":workspace", "--"]
THROUGH_NODE = ", through its npm launcher"


def npm_package(program: Path) -> Path | None:
    top = program.parents[1]
    return top if (top / "package.json").exists() else None


def label(name: str, program: Path) -> str:
    package = npm_package(program)
    return f"{name} {json.loads((package / 'package.json').read_text())['version']}" if package else name


def find(bench: Bench, name: str) -> Path | None:
    path = shutil.which(name)
    if not path:
        bench.skip(f"{name} is not on PATH")
    return Path(path).resolve() if path else None


def sandboxes(bench: Bench) -> dict[str, list[str]]:
    """The words that go before a command."""
    found = {"stile": [bench.stile, "run", "--auto", "--"]}
    if bwrap := find(bench, "bwrap"):
        version = subprocess.check_output([bwrap, "--version"], text=True).strip()
        found[version] = [str(bwrap), *bench.bubblewrap(bench.ws)[1:]]
    if codex := find(bench, "codex"):
        name, package = label("Codex", codex), npm_package(codex)
        # npm's `codex` is a Node script that starts the real program, and Node is no part of the sandbox's cost.
        folders = [package.parent, package / "node_modules/@openai"] if package else []
        for native in [path for folder in folders for path in folder.glob("codex-linux-*/vendor/*/bin/codex")][:1]:
            found[name] = [str(native), *CODEX_SANDBOX]
        found[name + THROUGH_NODE if name in found else name] = [str(codex), *CODEX_SANDBOX]
    if srt := find(bench, "srt"):
        (bench.home / ".srt-settings.json").write_text(json.dumps(SRT_SETTINGS))
        found[label("srt", srt)] = [str(srt)]
    return found


def check(bench: Bench, name: str, words: list[str]) -> None:
    """A sandbox is timed only if it lets a command write in the workspace, and not beside it."""
    inside, outside = bench.ws / "written", bench.top / "written"
    done = subprocess.run([*words, "sh", "-c", "touch written ../written"], env=bench.env, stdin=subprocess.DEVNULL,
                          capture_output=True, text=True, check=False)
    if outside.exists():
        sys.exit(f"bench: {name} did not confine its command")
    if not inside.exists():
        sys.exit(f"bench: {name} does not work here. Mend it, or take it off PATH. It said: {done.stderr.strip()}")
    inside.unlink()


def measure(bench: Bench, wrappers: dict[str, list[str]]) -> dict[str, float]:
    if node := shutil.which("node"):
        bench.env["PATH"] += f":{Path(node).parent}"
    for name, words in wrappers.items():
        check(bench, name, words)
    actions = {}
    for name in (BARE, *wrappers):
        # Each timed start follows an untimed one of its own, so that none pays for the caches that another emptied.
        actions[f"untimed {name}"] = actions[name] = bench.command(*wrappers.get(name, []), "./unknown")
    times = bench.race(actions, 1 if bench.quick else ROUNDS, pause=0.002)
    return {name: times[name] for name in (BARE, *wrappers)}


def run(bench: Bench) -> None:
    subprocess.run(["git", "init", "-q", bench.ws], env=bench.env, check=True)
    # stile knows /bin/true as read-only. A copy gets the writable sandbox, which is the slower one.
    shutil.copy("/bin/true", bench.ws / "unknown")
    request = json.dumps([str(bench.build), str(bench.top), bench.quick, sandboxes(bench)])
    user = ["--user", "--map-current-user", "--keep-caps"] if os.geteuid() else []
    script = 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up; exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
    done = subprocess.run(["unshare", *user, "--net", "sh", "-ec", script, "sh", sys.executable, "-B", __file__],
                          input=request, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    times = json.loads(done.stdout)
    for name, value in times.items():
        bench.report(name, value, "ms")
    for name in list(times)[2:]:
        bench.report(f"stile / {name}", times["stile"] / times[name], "x")


if __name__ == "__main__":
    build, top, quick, words_by_name = json.load(sys.stdin)
    print(json.dumps(measure(Bench(Path(build), Path(top), quick), words_by_name)))
