"""fetch_url against servers in a sealed network."""
import errno
import gzip
import html.parser
import json
import re
import shutil
import subprocess
import threading
import zlib
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE, denying, eventually, need
from mcp_client import Mcp
from netlab import OWN, PRIVATE, PUBLIC
from processes import descendants
from weblab import SITE, answer, content, redirect, web_fixture  # noqa: F401

MANUAL = Path("/usr/share/debian-reference")


def manual(name):
    need((MANUAL / name).exists(), "the package debian-reference-en")
    return (MANUAL / name).read_bytes()


def slices(call, url, **arguments):
    """Follows the continuation that each slice's text names."""
    parts = []
    while True:
        result = call(url=url, timeout=300, **arguments)
        parts.append(content(result))
        named = re.findall(r'(offset|pages)=("[\d-]+"|\d+)', result["text"][result["characters"]:])
        arguments = {name: json.loads(value) for name, value in named}
        assert arguments == (result["next"] or {})
        if not arguments:
            return parts


@pytest.fixture
def mcp(web):
    with Mcp(web.box, "--web", wrapper=web.lab.wrapper) as session:
        yield session


def test_it_reads_in_safe_and_records_each_connection(web):
    web.pages.update({"/a": redirect("b/c?token=fake1"), "/b/c": answer("<h1>Hi</h1><a href=d>d</a>", "text/html")})
    result = web.fetch("/a")
    assert content(result) == f"# Hi\n\n[d]({SITE}/b/d)\n"
    assert (result["url"], result["http_status"]) == (f"{SITE}/b/c?token=fake1", 200)
    assert "seccomp" in result["enforced"]
    log = web.box.stile("log", "--json").stdout
    connections = [record for record in map(json.loads, log.splitlines()) if record["event"] == "net.connected"]
    assert [(record["host"], record["address"]) for record in connections] == [("www.lab.test", PUBLIC)] * 2
    assert "fake1" not in log


def test_where_it_is_offered(web):
    web.pages["/"] = b"hi"
    for flags, offered in [((), False), (("--surface", "research"), True), (("--web", "--no-network"), False)]:
        result = web.box.call("fetch_url", {"url": SITE}, *flags, wrapper=web.lab.wrapper)
        assert (result["status"] == "ok") == offered
    assert len(web.requests) == 1


@pytest.mark.parametrize("arguments", [
    {"url": "file:///etc/passwd"}, {"url": "www.lab.test"}, {"url": "http://"}, {"url": SITE + "/\r\nA: b"},
    {"url": SITE + ":99999"}, {"url": SITE, "pages": "3-1"}, {"url": SITE, "save_as": "f", "offset": 5}])
def test_bad_arguments(web, arguments):
    assert web.call("fetch_url", arguments)["status"] == "invalid"
    assert web.requests == []


def test_addresses_that_are_not_public_are_refused_at_every_hop(web, mcp):
    inner = [web.lab.http(81, {"/": b"inner"}, address) for address in (PRIVATE, "127.0.0.1", "::1", OWN)]
    web.lab.names["inner.test"] = PRIVATE
    for host in (PRIVATE, OWN, "inner.test", "localhost", "127.1", "0x7f000001", "[::1]", "[::ffff:127.0.0.1]",
                 "www.lab.test@127.0.0.1"):
        web.pages["/"] = redirect(f"http://{host}:81/")
        for url in (f"http://{host}:81/", SITE):
            result = mcp.call("fetch_url", url=url)
            assert result["status"] == "denied" and "--allow-address" in result["reason"], (host, result)
    assert inner == [[]] * 4
    assert content(web.fetch("http://inner.test:81/", "--allow-address", PRIVATE)) == "inner"


def test_the_allow_list_binds_every_hop(web):
    web.pages.update({"/": b"hi", "/away": redirect("http://other.lab.test/")})
    flags = ("--allow-host", "www.lab.test")
    assert content(web.fetch("/", *flags)) == "hi"
    result = web.fetch("/away", *flags)
    assert result["status"] == "denied" and "--allow-host other.lab.test" in result["reason"]
    assert web.fetch(SITE + ":81/", *flags)["status"] == web.fetch(f"http://{PUBLIC}/", *flags)["status"] == "denied"
    assert "other.lab.test" not in web.lab.queries


def test_bad_redirects(web):
    result = web.read(redirect("/page"))
    assert result["status"] == "failed" and "redirect loop" in result["reason"] and len(web.requests) == 11
    assert web.read(redirect("file:///etc/passwd"))["status"] == "denied"


def test_certificates_are_verified(web):
    web.lab.http(443, {"/": b"secure"}, tls=True)
    web.lab.names["other.test"] = PUBLIC
    for variable in ("SSL_CERT_FILE", "CURL_CA_BUNDLE"):
        web.box.env[variable] = str(web.lab.certificate)
        assert content(web.fetch("https://www.lab.test/")) == "secure"
        del web.box.env[variable]
    untrusted = web.fetch("https://www.lab.test/")
    assert untrusted["status"] == "failed" and "certificate" in untrusted["reason"]
    store = web.box.top / "certs"
    store.mkdir()
    (store / "ca-certificates.crt").write_bytes(web.lab.certificate.read_bytes())
    web.mount(store, "/etc/ssl/certs")
    assert content(web.fetch("https://www.lab.test/")) == "secure"
    assert "other.test" in web.fetch("https://other.test/")["reason"]


def test_nothing_ambient_is_sent(web):
    (web.box.home / ".netrc").write_text("default login me password fake\n")
    web.pages["/a"] = answer(status=302, Location="http://other.lab.test/b", Set_Cookie="a=b")
    web.pages["/b"] = lambda handler: answer(" ".join(sorted(handler.headers)))(handler)
    result = web.call("fetch_url", {"url": "http://me:fake@www.lab.test/a"})
    assert content(result) == "Accept Accept-Encoding Host User-Agent"


def test_the_rules_hold_through_a_proxy(web):
    asked = []

    def tunnel(client):
        asked.append(client.recv(4096).split()[:2])
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        client.recv(4096)
        client.sendall(b"HTTP/1.1 302 Found\r\nLocation: http://inner.test/\r\nContent-Length: 0\r\n\r\n")

    web.lab.serve(3128, tunnel, PRIVATE)
    web.lab.names["inner.test"] = PRIVATE
    result = web.fetch("/", *web.box.policy(proxy=f"http://{PRIVATE}:3128"))
    assert result["status"] == "denied" and "inner.test" in result["reason"]
    assert [method for method, _ in asked] == [b"CONNECT"] and web.requests == []


def test_failures_are_named(web):
    assert web.fetch("/missing")["status"] == "not_found"
    busy = web.read(answer("<p>Come back", "text/html", 503, Retry_After=7))
    assert busy["status"] == "failed" and "HTTP 503" in busy["reason"] and "Come back" in busy["text"]
    assert "nowhere.test" in web.fetch("http://nowhere.test/")["reason"]
    assert "refused" in web.fetch(SITE + ":81/")["reason"]
    web.lab.serve(82, lambda c: (c.recv(4096), c.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")))
    assert web.fetch(SITE + ":82/")["status"] == "failed"


def test_text_passes_and_other_types_are_described(web):
    for text, kind in [('{"a":  "<b>"}\r\n', "application/json"), ("<b>é</b>\n\n", "text/plain"), ("a=1", None)]:
        assert content(web.read(answer(text, kind))) == text
    assert content(web.read(answer(gzip.compress(b"small"), Content_Encoding="gzip"))) == "small"
    assert content(web.read(answer("ж".encode("cp866"), "text/plain; charset=cp866"))) == "ж"
    assert content(web.read(answer("<html><h1>Log in</h1>", "application/pdf"))) == "# Log in\n"
    assert "image/png, 6 bytes" in content(web.read(answer(b"\x89PNG\0\0", "image/png")))
    assert web.read(answer("text"), pages="1")["status"] == web.read(answer("text"), offset=4)["status"] == "invalid"


def test_slices_join_across_processes_with_one_download(web):
    text = "é😀x" * 9000 + "\n" + "line\n" * 3000
    web.pages["/"] = answer(text, "text/plain")
    parts = slices(web.fetch, "/")
    assert "".join(parts) == text and len(parts) > 2 and len(web.requests) == 1
    assert web.fetch("/", "--allow-host", "other.test", offset=5)["status"] == "denied"
    web.pages["/"] = b"changed"
    assert content(web.fetch("/")) == "changed" and content(web.fetch("/", offset=2)) == "anged"


def test_a_real_page_loses_no_text(web, mcp):
    page = manual("ch01.en.html")
    web.pages["/ch01.html"] = answer(page, "text/html")
    parts = slices(lambda **arguments: mcp.call("fetch_url", arguments), SITE + "/ch01.html")
    text = "".join(parts)
    assert len(parts) > 3 and len(web.requests) == 1
    assert "\n### 1.1.1. The shell prompt\n" in text and "\n| --- | --- |" in text and "\n```\n" in text
    assert f"]({SITE}/ch02.en.html" in text
    source = []
    reader = html.parser.HTMLParser()
    reader.handle_data = source.append
    reader.feed(page.decode().partition("<body")[2].partition(">")[2])
    shown = re.sub(r"\]\(http[^ )]*\)|<br>", "", text)
    wanted, got = (re.sub("[^a-zA-Z]", "", each) for each in ("".join(source), shown))
    letters = iter(got)
    assert all(letter in letters for letter in wanted), "text was lost"
    assert len(got) < len(wanted) * 1.02, "text was repeated"


def test_a_real_pdf_joins_to_what_pdftotext_gives(web, mcp):
    web.pages["/"] = answer(manual("debian-reference.en.pdf"), "application/pdf")
    whole = subprocess.run(["pdftotext", "-layout", "-enc", "UTF-8", MANUAL / "debian-reference.en.pdf", "-"],
                           capture_output=True, check=True).stdout.decode().split("\f")[:-1]
    pages = [f"[Page {number}]\n{page}" for number, page in enumerate(whole, 1)]
    assert "".join(slices(lambda **arguments: mcp.call("fetch_url", arguments), SITE)) == "\f".join(pages)
    assert content(mcp.call("fetch_url", url=SITE, pages="30-31")) == f"\f{pages[29]}\f{pages[30]}"
    assert mcp.call("fetch_url", url=SITE, pages="9999")["status"] == "invalid"
    assert len(web.requests) == 1
    broken = web.read(answer("%PDF-1.4 and no more", "application/pdf"))
    assert broken["status"] == "failed" and "PDF" in broken["reason"]


def test_save_as_is_an_ordinary_write(web):
    page = answer(bytes(range(256)), "image/png")
    assert web.read(page, save_as="f")["status"] == "denied" and web.requests == []
    assert web.read(page, "--auto", save_as="d/f")["status"] == "ok"
    for path, words in ("../outside", "cannot be changed"), (".mcp.json", "are held"):
        assert words in web.read(page, "--auto", save_as=path)["text"]
        assert not (web.box.ws / path).exists()
    assert web.read(answer("gone", status=404), "--auto", save_as="d/f")["status"] == "not_found"
    assert (web.box.ws / "d/f").read_bytes() == bytes(range(256))


def test_without_its_parts_it_fails_and_says_which(web):
    web.pages.update({"/": b"hi", "/pdf": b"%PDF-1.4"})
    need(shutil.which("pdftotext"), "poppler-utils")
    for path, part, missing in [("/pdf", shutil.which("pdftotext"), "poppler-utils"),
                                ("/", BUILD / "stile-convert", "stile-convert"),
                                ("/", BUILD / "stile-fetch", "stile-fetch")]:
        web.mount("/dev/null", part)
        result = web.fetch(path)
        assert result["status"] == "failed" and missing in result["reason"]


def test_without_a_sandbox_nothing_is_dialled(web):
    web.wrapper = (*web.wrapper, *denying("landlock_create_ruleset", errno.ENOSYS))
    assert web.read(b"hi")["status"] == "failed" and web.lab.queries == []


def stream(start, piece, pause=0):
    def send(handler):
        handler.wfile.write(start)
        while not threading.Event().wait(pause):
            handler.wfile.write(piece)
    return send


def bomb(handler):
    """Deflate blocks stand alone after a full flush, so one can be repeated for ever."""
    packer = zlib.compressobj(9, wbits=31)
    first, again = (packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    stream(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + first, again)(handler)


@pytest.mark.parametrize("page, timeout, status, reason", [
    (lambda handler: handler.rfile.read(1), 1, "timeout", "1 s"),
    (stream(b"HTTP/1.1 200 OK\r\n\r\n", b"x", 0.1), 1, "timeout", "1 s"),
    (stream(b"HTTP/1.1 200 OK\r\n\r\n", b"x" * 65536), 300, "failed", "32 MiB"),
    (stream(b"HTTP/1.1 200 OK\r\n", b"A: b\r\n" * 1000), 300, "failed", "headers"),
    (bomb, 300, "failed", "decompressed"),
], ids=["silent", "drip", "endless body", "endless headers", "bomb"])
def test_a_bad_server_ends_its_call_alone(web, mcp, page, timeout, status, reason):
    web.pages.update({"/bad": page, "/": b"fine"})
    result = mcp.call("fetch_url", url=SITE + "/bad", timeout=timeout)
    assert result["status"] == status and reason in result["reason"], result
    assert content(mcp.call("fetch_url", url=SITE)) == "fine"


def test_the_deadline_covers_the_lookup_and_the_conversion(web):
    over = threading.Event()
    web.lab.names["slow.test"] = lambda: over.wait(PATIENCE) and None
    assert web.fetch("http://slow.test/", timeout=1)["status"] == "timeout"
    over.set()
    assert web.read(answer("<li><dd>" * 500000, "text/html"), timeout=1)["status"] in ("timeout", "failed")


def test_deep_and_wide_pages(web):
    assert content(web.read(answer("<div>" * 100000 + "deep" + "</div>" * 100000, "text/html"))) == "deep\n"
    wide = web.read(answer("<br>" * 6000000, "text/html"))
    assert wide["status"] == "failed" and "needs more than" in wide["reason"]


def test_a_stuck_fetch_is_confined_blocks_nothing_and_can_be_cancelled(web, mcp):
    hung_up = threading.Event()
    web.pages.update({"/stuck": lambda handler: (handler.rfile.read(1), hung_up.set()), "/": b"fine"})
    (web.box.ws / "canary").touch()
    stuck = mcp.start("fetch_url", url=SITE + "/stuck", timeout=600)
    eventually(lambda: web.requests)
    helper, = (Path(f"/proc/{pid}") for pid, name in descendants(mcp.process.pid).items() if name == "stile-fetch")
    assert not Path(f"{helper}/root{web.box.ws}/canary").exists()
    assert not Path(f"{helper}/root{web.box.home}/.gitconfig").exists()
    assert re.findall(r"(\w+):", (helper / "net/dev").read_text()).count("host") == 0
    assert "Seccomp:\t2" in (helper / "status").read_text()
    assert content(mcp.call("fetch_url", url=SITE)) == "fine" and mcp.out("echo hi") == "hi\n"
    mcp.cancel(stuck)
    assert hung_up.wait(PATIENCE)


def test_sloppy_servers_work_as_in_a_browser(web):
    def wants_cookie(handler):
        again = answer(status=302, Location="/door", Set_Cookie="seen=1")
        (answer("inside") if handler.headers["Cookie"] == "seen=1" else again)(handler)
    web.pages.update({"/door": wants_cookie, "/a/caf%C3%A9%20x": answer("found"),
                      "/sloppy": redirect("\\a\\café x?q=é".encode().decode("latin-1"))})
    assert content(web.fetch(f"{SITE}/door")) == "inside"
    assert content(web.fetch(f"{SITE}/sloppy")) == content(web.fetch(f"{SITE}/a/café x?q=é")) == "found"
    assert {path for _, path in web.requests if "?" in path} == {"/a/caf%C3%A9%20x?q=%C3%A9"}
    assert content(web.read(answer("plain", Content_Encoding="UTF-8"))) == "plain"
    assert web.read(answer("plain", Content_Encoding="gzip"))["status"] == "failed"
