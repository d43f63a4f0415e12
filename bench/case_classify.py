"""How fast `stile check --lines` decides. Nothing in the corpus is run.

STILE_CORPUS names a file of commands, one a line, such as NL2Bash's. Without it, a few built-in lines stand in.
"""
import json
import os
import subprocess
from pathlib import Path

from harness import Bench

SAMPLE = rb"""find . -name '*.c' -not -path './build/*' -exec grep -l TODO {} + | sort | head -n 20
git log --oneline -n 5 && git status --short
for f in src/*.c; do sed -n '1,5p' "$f"; done
awk -F: '$3 > 999 { print $1 }' /etc/passwd | sort -u > users.txt
make -j4 2>&1 | tail -n 30
tar czf "backup-$(date +%F).tgz" src docs
"""


def report_coverage(bench: Bench, corpus: Path) -> None:
    lines = corpus.read_bytes().removesuffix(b"\n").split(b"\n")
    done = subprocess.run([bench.stile, "check", "-C", bench.ws, "--lines", corpus], env=bench.env,
                          capture_output=True, check=True)
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    read_only = sum(answer["class"] == "read_only" for answer in answers)
    bench.report("corpus lines that are read_only", 100 * read_only / len(lines), "%", at_least=45)
    pairs = list(zip(lines, answers, strict=True))[::20 if bench.quick else 1]
    differ = 0
    for line, answer in pairs:
        bash = subprocess.run(["bash", "-n", "-c", "--", line], env=bench.env, capture_output=True, check=False)
        differ += (bash.returncode == 0) != answer["parsed"]
    bench.report(f"of {len(pairs):,} corpus lines, those where bash -n disagrees", differ, "lines", at_most=10)


def run(bench: Bench) -> None:
    corpus = os.environ.get("STILE_CORPUS")
    text = Path(corpus).read_bytes().removesuffix(b"\n") + b"\n" if corpus else SAMPLE
    text *= (10_000 if bench.quick else 60_000) // text.count(b"\n") + 1
    lines = bench.top / "lines"
    lines.write_bytes(text)
    times = bench.race({"check": bench.command(bench.stile, "check", "-C", bench.ws, "--lines", lines)}, rounds=9)
    bench.report(f"stile check --lines, {'corpus' if corpus else 'built-in sample'}",
                 text.count(b"\n") / times["check"] * 1000, "lines/s", at_least=50_000)
    if corpus:
        report_coverage(bench, Path(corpus).resolve())
