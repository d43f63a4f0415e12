"""Removes each guard in turn from a scratch copy, and confirms that its test and its selftest probes fail."""
import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from guard import Guard
from table import GUARDS

SOURCE = Path(__file__).resolve().parents[2]
PYTEST_FAILED = 1
# A workspace with something for the `workspace` probes, and a check that a weakened stile still runs commands.
SELFTEST = """
stile=$PWD/build/stile; export HOME=/tmp/home; mkdir /tmp/home /tmp/workspace; cd /tmp/workspace; touch key .envrc
"$stile" run ${STILE_WITHOUT_NAMESPACES:+--waive namespaces} true >&2 || exit 3
[ $# = 0 ] || "$stile" selftest ${STILE_WITHOUT_NAMESPACES:+--waive namespaces} --json --hide key "$@" || [ $? = 1 ]
"""


class Problem(Exception):
    """The table, the build or the machine is at fault, so nothing is known about the guard."""


def edited(top: Path, guard: Guard) -> dict[Path, str]:
    texts: dict[Path, str] = {}
    for name, old, new in guard.edits:
        path = top / "src" / name
        text = texts.get(path) or (path.read_text() if path.exists() else "")
        pattern = r"\s+".join(map(re.escape, old.split()))
        texts[path], count = re.subn(pattern, new.replace("\\", r"\\"), text)
        if count != 1:
            raise Problem(f"{guard.name}: src/{name} has `{old}` {count} times, not once")
    return texts


def check_table(guards: list[Guard]) -> list[str]:
    faults = []
    for guard in guards:
        try:
            edited(SOURCE, guard)
        except Problem as problem:
            faults.append(str(problem))
        if guard.identity == "real-root" and any(not name.startswith("net/") for name, _, _ in guard.edits):
            faults.append(f"{guard.name}: only a guard of the network may be removed for the real root")
        path, _, name = guard.node.partition("::")
        if not (SOURCE / path).exists() or f"def {name.partition('[')[0]}(" not in (SOURCE / path).read_text():
            faults.append(f"{guard.name}: there is no test {guard.node}")
    promised = re.findall(r'"([a-z]+\.[a-z_-]+)"(?:, "|$)', "".join(
        (SOURCE / "src/selftest" / name).read_text() for name in ("promises.c", "promises.h")), re.MULTILINE)
    covered = {probe for guard in GUARDS for probe in guard.probes}
    return faults + [f"{probe}: the table and selftest do not both have it" for probe in covered ^ set(promised)]


class Copy:
    def __init__(self, top: Path) -> None:
        self.top = top
        listed = subprocess.run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=SOURCE,
                                capture_output=True, text=True, check=True).stdout
        for name in listed.split("\0"):
            if (SOURCE / name).is_file():
                (top / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(SOURCE / name, top / name)
        subprocess.run(["chmod", "-R", "a+rX", top], check=True)
        self.must("meson", "setup", "build", "-Dwerror=false", "-Doptimization=0", "-Ddebug=false")
        self.must("ninja", "-C", "build")

    def must(self, *command: str) -> None:
        done = subprocess.run(command, cwd=self.top, capture_output=True, text=True, check=False, umask=0o022)
        if done.returncode:
            raise Problem(f"{' '.join(command)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")

    @contextlib.contextmanager
    def without(self, guard: Guard) -> Iterator[None]:
        texts = edited(self.top, guard)
        originals = {path: path.read_text() for path in texts}
        try:
            for path, text in texts.items():
                path.write_text(text)
            self.must("ninja", "-C", "build", "stile", "stile-launcher", "stile-gate", "stile-broker",
                      "tests/ask_vouch")
            yield
        finally:
            for path, text in originals.items():
                path.write_text(text)

    def jailed(self, guard: Guard, *command: str) -> subprocess.CompletedProcess[str]:
        environment = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "LANG": "C.UTF-8", "CI": "true", "COLUMNS": "400"}
        if not guard.namespaces:
            environment["STILE_WITHOUT_NAMESPACES"] = "1"
        return subprocess.run([self.top / "scripts/guards/jail", self.top, guard.identity, *command], cwd=self.top,
                              env=environment, capture_output=True, text=True, check=False)

    def pytest(self, guard: Guard, *nodes: str) -> subprocess.CompletedProcess[str]:
        return self.jailed(guard, "/usr/bin/python3", "-m", "pytest", "-qx", "--tb=short", *nodes)

    def selftest(self, guard: Guard, flags: tuple[str, ...]) -> dict[str, tuple[str, str]]:
        """Each probe's status and detail. Without flags, it only sees that a command runs."""
        done = self.jailed(guard, "bash", "-ec", SELFTEST, "-", *flags)
        if done.returncode:
            raise Problem(f"stile does not run: {done.stderr.strip()}")
        probes = json.loads(done.stdout)["probes"] if flags else []
        return {probe["name"]: (probe["status"], probe["detail"]) for probe in probes}


def check_baseline(copy: Copy, guards: list[Guard]) -> None:
    """A test that fails anyway would seem to notice every removal."""
    for setting, first in {(guard.identity, guard.namespaces): guard for guard in guards}.items():
        alike = [guard for guard in guards if (guard.identity, guard.namespaces) == setting]
        done = copy.pytest(first, *sorted({guard.node for guard in alike}))
        if done.returncode:
            raise Problem(f"a test fails with every guard in place:\n{done.stdout[-3000:]}{done.stderr[-1000:]}")
        for flags in sorted({guard.flags for guard in alike if guard.probes}):
            if failed := {name: seen for name, seen in copy.selftest(first, flags).items() if seen[0] == "failed"}:
                raise Problem(f"selftest fails with every guard in place: {failed}")


def try_without(copy: Copy, guard: Guard) -> tuple[bool, str]:
    """Whether the removal was noticed, and how."""
    with copy.without(guard):
        seen = copy.selftest(guard, guard.flags if guard.probes else ())
        done = copy.pytest(guard, guard.node)
    if blind := {probe: seen.get(probe) for probe in guard.probes if seen.get(probe) != ("failed", "it succeeded")}:
        return False, f"selftest missed it: {blind}"
    if done.returncode == 0:
        return False, f"{guard.node} passed"
    failure = re.search(r"^FAILED \S*?::(.*)", done.stdout, re.MULTILINE)
    if done.returncode != PYTEST_FAILED or not failure:
        raise Problem(f"{guard.node} did not run:\n{done.stdout[-2000:]}{done.stderr[-1000:]}")
    return True, failure[1][:200]


def remove_all(guards: list[Guard]) -> int:
    noticed = 0
    with tempfile.TemporaryDirectory(prefix="stile-guards.", dir="/var/tmp") as top:
        copy = Copy(Path(top))
        check_baseline(copy, guards)
        for guard in guards:
            try:
                caught, how = try_without(copy, guard)
                verdict = "noticed" if caught else "MISSED"
                noticed += caught
            except Problem as problem:
                verdict, how = "ERROR", str(problem)
            print(f"{verdict:<8} {guard.name:<24} {how}", flush=True)
    print(f"{noticed} of {len(guards)} removals were noticed")
    return int(noticed != len(guards))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/remove-guards", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these guards")
    parser.add_argument("--check", action="store_true", help="only check that the table still fits the sources")
    options = parser.parse_args()
    if unknown := set(options.names) - {guard.name for guard in GUARDS}:
        parser.error(f"no guard {', '.join(sorted(unknown))}; the files in scripts/guards list them")
    guards = [guard for guard in GUARDS if not options.names or guard.name in options.names]
    try:
        if faults := check_table(guards):
            raise Problem("\n".join(faults))
        if options.check:
            print(f"the edits of {len(guards)} guards apply")
            return 0
        if os.geteuid() != 0:
            raise Problem("it needs root, to run the tests as a user who owns nothing")
        return remove_all(guards)
    except Problem as problem:
        print(f"remove-guards: {problem}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
