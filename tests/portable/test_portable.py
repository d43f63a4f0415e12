"""The packages that need no root, for scripts/test-install. STILE_PACKAGES names their folder."""
import os
import shutil
from pathlib import Path

import pytest

PACKAGES = Path(os.environ["STILE_PACKAGES"])
BUILD = "make -s hello && ./hello && ! cat ~/secret"
PIP = "/usr/bin/python3 -m pip -q --python ../venv/bin/python install --no-index --no-build-isolation"
PYTHON = f"""import stile
with stile.Session() as session: print(session.exec(['sh', '-c', '{BUILD}']).stdout.decode(), end='')"""
NODE = f"""import {{Session}} from 'stile';
const session = await Session.open('../ws');
process.stdout.write((await session.exec(['sh', '-c', '{BUILD}'])).stdout);
await session.close();"""


@pytest.fixture(autouse=True)
def project(box):
    (box.ws / "hello.c").write_text('#include <stdio.h>\nint main(void) { puts("hello"); }\n')
    (box.home / "secret").write_text("a fake secret")
    box.env["PATH"] += ":" + os.path.dirname(shutil.which("npm"))


def unpack(box):
    box.host(f"mkdir '../some where'; tar -xf {PACKAGES}/*.tar.gz -C '../some where' --strip-components 1")
    box.env["PATH"] = f"{box.top}/some where/bin:{box.env['PATH']}"


def test_the_archive(box):
    unpack(box)
    assert box.host(f"stile run --auto -c '{BUILD}'") == "hello\n"


def test_the_wheel(box):
    box.host(f"/usr/bin/python3 -m venv --without-pip ../venv; {PIP} {PACKAGES}/*.whl")
    assert box.host(f'../venv/bin/python -c "{PYTHON}"') == "hello\n"
    assert box.host(f"rm hello; ../venv/bin/stile run --auto -c '{BUILD}'") == "hello\n"


def test_the_npm_package(box):
    box.host(f"mkdir ../app; cd ../app; npm install --offline --no-audit --prefix . {PACKAGES}/*.tgz")
    assert box.host(f'cd ../app; node --input-type=module -e "{NODE}"') == "hello\n"
    assert box.host(f"rm hello; ../app/node_modules/.bin/stile run --auto -c '{BUILD}'") == "hello\n"


def test_the_python_package_from_git_uses_the_stile_on_the_path(box):
    unpack(box)
    box.host(f"/usr/bin/python3 -m venv --without-pip --system-site-packages ../venv;"
             f"{PIP} 'git+file://{PACKAGES}/stile.git#subdirectory=sdk/python'")
    assert box.host(f'../venv/bin/python -c "{PYTHON}"') == "hello\n"
