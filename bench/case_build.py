"""A parallel C build of part of stile's own source, confined and unconfined in turn."""
import os
import shutil
import statistics
import subprocess

from harness import SOURCE, Bench

TARGET = 1.03
ROUNDS = 120
# With -pipe, since /tmp is in memory inside the sandbox and may be on disk outside.
MAKEFILE = """\
CFLAGS = -O2 -g -pipe -D_GNU_SOURCE -Isrc
all.a: {objects}
\t$(AR) rcsD $@ $^
"""


def prepare(bench: Bench) -> list[str]:
    """Fills the workspace, and returns the command that builds it."""
    subprocess.run(["git", "init", "-q", bench.ws], env=bench.env, check=True)
    shutil.copytree(SOURCE / "src", bench.ws / "src")
    sources = sorted(path for layer in ("base", "policy", "shell") for path in bench.ws.glob(f"src/{layer}/*.c"))
    objects = [str(path.relative_to(bench.ws).with_suffix(".o")) for path in sources[:4 if bench.quick else None]]
    (bench.ws / "Makefile").write_text(MAKEFILE.format(objects=" ".join(objects)))
    return ["make", "--always-make", f"-j{len(os.sched_getaffinity(0))}"]


def run(bench: Bench) -> None:
    make = prepare(bench)
    # Each confined build is next to the unconfined one, since the machine's speed changes within seconds.
    times = bench.samples({"stile": bench.command(bench.stile, "run", "--auto", "--", *make),
                           "unconfined": bench.command(*make),
                           "mediated": bench.command(bench.stile, "run", "--auto", "--mediate", "--", *make)},
                          2 if bench.quick else ROUNDS)
    for name, values in times.items():
        bench.report(f"make {make[-1]}, {len(list(bench.ws.glob('src/*/*.o')))} files, {name}",
                     statistics.median(values), "ms")
    # Each confined build against the unconfined one of its round, so that a drift in speed cancels.
    for name in "stile", "mediated":
        ratios = [confined / bare for bare, confined in zip(times["unconfined"], times[name])]
        low, middle, high = statistics.quantiles(ratios, method="inclusive")
        bench.report(f"{name} / unconfined, median of {len(ratios)} pairs", middle, "x", at_most=TARGET)
        bench.report(f"{name} / unconfined, lower quartile", low, "x")
        bench.report(f"{name} / unconfined, upper quartile", high, "x")
