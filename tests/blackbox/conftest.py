import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import Box

# A run in the background or under nohup starts with these ignored, which the programs that tests start would inherit.
for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def box():
    top = Path(tempfile.mkdtemp(prefix="stile-test.", dir="/var/tmp")).resolve()
    top.chmod(0o755)
    yield Box(top)
    subprocess.run(["chmod", "-R", "u+rwX", top], check=False)
    subprocess.run(["rm", "-rf", top], check=True)
