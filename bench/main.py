"""Runs the benchmark cases: each bench/case_NAME.py has `run(bench)`."""
import argparse
import dataclasses
import importlib
import json
import os
import platform
import subprocess
import tempfile
from pathlib import Path

import case_peers
import chart
from harness import SOURCE, Bench, Row


def draw_start_up(rows: list[Row], quick: bool) -> str:
    times = {row.name: row.value for row in rows if row.unit == "ms" and not row.name.endswith(case_peers.THROUGH_NODE)}
    runs = "One trial run" if quick else f"Median of {case_peers.ROUNDS} interleaved runs"
    kernel = platform.release().partition("-")[0]
    return chart.draw(times, "stile", f"{runs}; writable workspace, no network. Linux {kernel}, "
                                      f"{platform.machine()}, {os.cpu_count()} CPUs.")


def new_file(text: str) -> Path:
    """Judged before the cases run, so that a mistyped path does not cost their results."""
    path = Path(text).resolve()
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write {text}")
    return path


def main() -> None:
    known = sorted(path.stem.removeprefix("case_") for path in (SOURCE / "bench").glob("case_*.py"))
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="few repetitions, to see that the cases work")
    parser.add_argument("--json", type=new_file, metavar="FILE", help="also write the results to a file")
    parser.add_argument("--chart", type=new_file, metavar="FILE", help="also draw the peers case as SVG")
    options = parser.parse_args()
    for name in options.cases:
        if name not in known:
            parser.error(f"no case {name}; there are {', '.join(known)}")
    if options.chart and "peers" not in (options.cases or known):
        parser.error("--chart draws the peers case: name it too")

    build = Path(os.environ.get("STILE_BUILD", SOURCE / "build")).resolve()
    print(f"Linux {platform.release()}, {os.cpu_count()} CPUs, uid {os.geteuid()}")
    results = {}
    for name in options.cases or known:
        print(name, flush=True)
        top = Path(tempfile.mkdtemp(prefix="stile-bench.", dir="/var/tmp")).resolve()
        try:
            bench = Bench(build, top, options.quick)
            os.chdir(bench.ws)
            importlib.import_module(f"case_{name}").run(bench)
            results[name] = bench.rows
        finally:
            os.chdir(SOURCE)
            subprocess.run(["chmod", "-R", "u+rwX", top], check=False)
            subprocess.run(["rm", "-rf", top], check=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1, default=dataclasses.asdict) + "\n")
    if options.chart:
        options.chart.write_text(draw_start_up(results["peers"], options.quick))


if __name__ == "__main__":
    main()
