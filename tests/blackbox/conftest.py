import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import Box


@pytest.fixture
def box():
    top = Path(tempfile.mkdtemp(prefix="stile-test.", dir="/var/tmp")).resolve()
    top.chmod(0o755)
    yield Box(top)
    subprocess.run(["chmod", "-R", "u+rwX", top], check=False)
    subprocess.run(["rm", "-rf", top], check=True)
