"""The TypeScript package and its adapters. The cases are in sdk/typescript/test."""
import shutil
import subprocess

import pytest

from harness import IS_ROOT, SOURCE, STILE, need

PACKAGE = SOURCE / "sdk/typescript"


@pytest.mark.parametrize("part", ["session", pytest.param("adapters", marks=pytest.mark.heavy)])
def test_the_package(box, part):
    need(shutil.which("node") and (PACKAGE / "dist").exists(), "node, and the package that scripts/test builds")
    no_network = ["unshare", "--net", *([] if IS_ROOT else ["--map-current-user"])]
    (box.top / "tmp").mkdir()
    done = subprocess.run(
        [*no_network, shutil.which("node"), "--test-reporter=tap", PACKAGE / f"test/{part}.test.js"], cwd=box.ws,
        env={**box.env, "STILE_PROGRAM": STILE, "TMPDIR": str(box.top / "tmp")}, capture_output=True, text=True,
        timeout=300)
    assert done.returncode == 0 and "ok 3" in done.stdout, done.stdout + done.stderr
    assert list((box.top / "tmp").iterdir()) == []
