import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import WITHOUT_NAMESPACES, Box, eventually

# That backend finds the processes to end by itself, so it is tried only in the pid namespace that scripts/test makes.
collect_ignore_glob = [] if WITHOUT_NAMESPACES else ["test_waived_*.py"]

# A run in the background or under nohup starts with these ignored, which the programs that tests start would inherit.
for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(config, items):
    if not WITHOUT_NAMESPACES:
        return
    lines = (Path(__file__).parent / "no_namespaces.list").read_text().splitlines()
    left_out = tuple("tests/blackbox/test_" + line[1:].replace("::", ".py::test_", 1)
                     for line in lines if line.startswith("-"))
    config.hook.pytest_deselected(items=[item for item in items if item.nodeid.startswith(left_out)])
    items[:] = [item for item in items if not item.nodeid.startswith(left_out)]


def remove(folder):
    subprocess.run(["chmod", "-R", "u+rwX", folder], check=False)
    return subprocess.run(["rm", "-rf", folder], check=False).returncode == 0


@pytest.fixture
def box():
    top = Path(tempfile.mkdtemp(prefix="stile-test.", dir="/var/tmp")).resolve()
    top.chmod(0o755)
    yield Box(top)
    # A stile that has lost its terminal or its client records that as it ends, which may be after the test has.
    eventually(lambda: remove(top), f"{top} to be removed")
