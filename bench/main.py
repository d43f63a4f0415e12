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

from harness import SOURCE, Bench


def main() -> None:
    known = sorted(path.stem.removeprefix("case_") for path in (SOURCE / "bench").glob("case_*.py"))
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="few repetitions, to see that the cases work")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results to a file")
    options = parser.parse_args()
    for name in options.cases:
        if name not in known:
            parser.error(f"no case {name}; there are {', '.join(known)}")
    output = options.json.resolve() if options.json else None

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
            results[name] = [dataclasses.asdict(row) for row in bench.rows]
        finally:
            os.chdir(SOURCE)
            subprocess.run(["chmod", "-R", "u+rwX", top], check=False)
            subprocess.run(["rm", "-rf", top], check=True)
    if output:
        output.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
