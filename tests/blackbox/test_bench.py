"""The benchmark's handling of peers and of its arguments. A script stands in for a peer; no time is judged."""
import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from harness import BUILD, PATIENCE, SOURCE, need

SVG = "{http://www.w3.org/2000/svg}"


def bench(box, *args, srt=None):
    if srt:
        (box.top / "srt").write_text(f"#!/bin/sh\n{srt}\n")
        (box.top / "srt").chmod(0o755)
    env = {**box.env, "PATH": f"{box.top}:/usr/bin:/bin", "STILE_BUILD": str(BUILD)}
    return subprocess.run([SOURCE / "scripts/bench", "--quick", *args], cwd=box.ws, env=env, capture_output=True,
                          text=True, timeout=PATIENCE)


def test_a_peer_runs_without_a_network_and_the_chart_is_to_scale(box):
    need(shutil.which("bwrap"), "bubblewrap")
    done = bench(box, "--json", "times.json", "--chart", "chart.svg", "peers", srt=f"""
        {{ echo "$HOME"; ip -o link; }} >{box.ws}/seen
        exec bwrap --ro-bind / / --bind "$PWD" "$PWD" "$@" """)
    assert done.returncode == 0, done.stderr
    home, *links = (box.ws / "seen").read_text().splitlines()
    assert home.startswith("/var/tmp/stile-bench.")
    assert [link.split()[1] for link in links if ",UP" in link] == ["lo:"]

    rows = json.loads((box.ws / "times.json").read_text())["peers"]
    times = {row["name"]: row["value"] for row in rows if row["unit"] == "ms" and "launcher" not in row["name"]}
    chart = ElementTree.parse(box.ws / "chart.svg")
    assert {"no sandbox", "stile", "srt"} <= set(times) <= {text.text for text in chart.iter(SVG + "text")}
    widths = [float(bar.get("width")) for bar in chart.iter(SVG + "rect")]
    scale = max(widths) / max(times.values())
    assert widths == pytest.approx([value * scale for value in sorted(times.values())], abs=0.01)


@pytest.mark.parametrize("srt, why", [('exec "$@"', "srt did not confine"), ("echo no socat >&2; exit 1", "no socat")])
def test_a_peer_that_does_not_work_is_not_timed(box, srt, why):
    done = bench(box, "--chart", "chart.svg", "peers", srt=srt)
    assert done.returncode == 1 and why in done.stderr
    assert not (box.ws / "chart.svg").exists()


@pytest.mark.parametrize("args, why", [
    (["--json", "missing/a"], "cannot write missing/a"), (["--chart", "."], "cannot write ."),
    (["--chart", "a", "build"], "name it too"), (["nothing"], "no case nothing")])
def test_misuse_is_refused_before_anything_runs(box, args, why):
    done = bench(box, *args)
    assert (done.returncode, done.stdout) == (2, "") and why in done.stderr
