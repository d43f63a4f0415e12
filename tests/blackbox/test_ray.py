"""stile.ray on a real cluster. STILE_RAY_TASKS sets how many tasks it runs."""
import os
import subprocess
from pathlib import Path

import pytest

from harness import IS_ROOT, SOURCE, STILE, need

PYTHON = Path("/opt/stile-test-ray/bin/python")


@pytest.mark.heavy
def test_tasks_give_their_results_while_a_node_is_killed(box):
    need(PYTHON.exists(), "Ray, which scripts/setup-tools installs")
    count = os.environ.get("STILE_RAY_TASKS", "40")
    alone = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child",
             *([] if IS_ROOT else ["--map-current-user", "--keep-caps"]), "sh", "-c",
             'ip link set lo up && mount -t tmpfs ray /tmp && "$@"', "sh"]
    (box.top / "t").mkdir()
    variables = {"STILE_PROGRAM": STILE, "PYTHONPATH": str(SOURCE / "sdk/python"), "PYTHONDONTWRITEBYTECODE": "1",
                 "TMPDIR": str(box.top / "t"), "RAY_TMPDIR": "/tmp", "RAY_USAGE_STATS_ENABLED": "0"}
    done = subprocess.run([*alone, PYTHON, Path(__file__).with_name("ray_cluster.py"), count], cwd=box.ws,
                          env={**box.env, **variables}, capture_output=True, text=True, timeout=300 + int(count))
    assert done.returncode == 0, done.stderr[-4000:]
    assert f"{int(count) + 4}/{int(count) + 4}" in done.stderr
