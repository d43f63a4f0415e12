"""A helper whose library is missing disables only its own feature, and the message names the library."""
from pathlib import Path

import pytest

from weblab import answer, web_fixture  # noqa: F401


def remove(web, library):
    web.mount("/dev/null", next(Path("/usr/lib").glob(f"*-linux-gnu/{library}")).resolve())
    assert web.box.out("echo works", wrapper=web.wrapper) == "works\n"


@pytest.mark.parametrize("library", ["libgumbo.so.1", "libcurl.so.4"])
def test_the_web_tools(web, library):
    remove(web, library)
    result = web.read(answer("<h1>Hi</h1>", "text/html"))
    assert result["status"] == "failed" and library in result["reason"]


def test_the_broker(web):
    remove(web, "libssl.so.3")
    done = web.box.stile("run", "--auto", "--secret", "TOKEN@a.lab.test", "true", wrapper=web.wrapper,
                         env={"TOKEN": "a-fake-token"})
    assert done.returncode == 125 and "OpenSSL 3" in done.stderr
