"""These tests make users and change kernel settings, so they run only in the throwaway guest."""
import os
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "blackbox"))


@pytest.fixture(autouse=True, scope="session")
def only_in_the_guest():
    if not (os.environ.get("STILE_GUEST") and Path("/opt/stile/request").exists()):
        pytest.skip("changes the machine: run it with scripts/test-guest hosts")
