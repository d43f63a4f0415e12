"""Answers for the lab's HTTP servers, and calls of the web tools against them."""
import pytest

from harness import in_mount_namespace
from netlab import Lab

SITE = "http://www.lab.test"


def answer(body=b"", content_type=None, status=200, **headers):
    """A page. Underscores in a header's name stand for hyphens."""
    body = body.encode() if isinstance(body, str) else body

    def send(handler):
        handler.send_response(status)
        for name, value in {"Content-Length": len(body), "Content-Type": content_type, **headers}.items():
            if value is not None:
                handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(body)
    return send


def redirect(target):
    return answer(status=302, Location=target)


class Web:
    """A lab whose SITE serves `pages`, and notes each of its `requests`."""

    def __init__(self, box, lab):
        self.box, self.lab, self.pages = box, lab, {}
        self.requests = lab.http(80, self.pages)
        self.wrapper = lab.wrapper

    def mount(self, source, target):
        """Later calls see `source` at `target`."""
        self.wrapper = (*self.lab.wrapper, *in_mount_namespace(f"mount --bind '{source}' '{target}'"))

    def call(self, tool, arguments, *flags, **options):
        return self.box.call(tool, arguments, "--web", *flags, wrapper=self.wrapper, **options)

    def fetch(self, url, *flags, **arguments):
        """`url` may be a path on SITE. The long default timeout is for slow machines."""
        url = SITE + url if url.startswith("/") else url
        return self.call("fetch_url", {"url": url, "timeout": 300, **arguments}, *flags)

    def read(self, page, *flags, **arguments):
        self.pages["/page"] = page
        return self.fetch("/page", *flags, **arguments)


def content(result):
    """A slice without the notes that follow it."""
    assert result["status"] == "ok", result["reason"]
    return result["text"][:result["characters"]]


@pytest.fixture(name="web")
def web_fixture(box):
    with Lab() as lab:
        yield Web(box, lab)
