"""The backend without namespaces: start-up beside the other, and work beside the same unconfined."""
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

import case_build
from harness import Bench, Row

INSIDE = "STILE_BENCH_OWN_PIDS"


def run_in_own_pid_namespace(bench: Bench) -> None:
    """This backend finds the processes to end by itself, so it is tried only among processes of the benchmark's."""
    results = bench.top / "results.json"
    unshare = ["unshare", "-pf", "--mount-proc", "--kill-child", *([] if os.geteuid() == 0 else ["--map-current-user"])]
    done = subprocess.run([*unshare, sys.executable, "-B", str(Path(__file__).with_name("main.py")), "no_namespaces",
                           "--json", str(results), *(["--quick"] if bench.quick else [])],
                          env={**os.environ, INSIDE: "1"}, stdout=subprocess.PIPE, text=True, check=True)
    print(*(line for line in done.stdout.splitlines() if line.startswith("  ")), sep="\n")
    bench.rows += [Row(**row) for row in json.loads(results.read_text())["no_namespaces"]]


def run(bench: Bench) -> None:
    if INSIDE not in os.environ:
        run_in_own_pid_namespace(bench)
        return
    make = case_build.prepare(bench)
    subprocess.run(["cp", "/bin/true", bench.ws / "unknown"], check=True)
    auto = [bench.stile, "run", "--auto"]
    waived = [*auto, "--waive", "namespaces"]
    for kind, program in ("read-only", "/bin/true"), ("writable", "./unknown"):
        times = bench.race({"with": bench.command(*auto, "--", program),
                            "without": bench.command(*waived, "--", program)},
                           pause=0.002)
        bench.report(f"start-up without namespaces, {kind}", times["without"], "ms")
        bench.report(f"the same / with namespaces, {kind}", times["without"] / times["with"], "x", at_most=1)

    bench.fill(bench.folder("ws/files"), 500 if bench.quick else 20_000)
    jobs = {"C build": make, "grep -r in 20,000 files": ["grep", "-rc", "file", "files"],
            "python3 -c 'import json'": ["python3", "-c", "import json"]}
    for name, job in jobs.items():
        samples = bench.samples({"bare": bench.command(*job), "waived": bench.command(*waived, "--", *job)},
                                2 if bench.quick else 10)
        ratio = statistics.median(confined / bare for bare, confined in zip(samples["bare"], samples["waived"]))
        bench.report(f"{name}, without namespaces", statistics.median(samples["waived"]), "ms")
        bench.report(f"{name} / unconfined", ratio, "x", at_most=1.05 if job is make else None)
