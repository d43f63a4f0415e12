"""search_internet against mock providers in a sealed network."""
import json
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from mcp_client import Mcp
from weblab import SITE, answer, redirect, web_fixture  # noqa: F401

KEY = "fake-key-0123"
BRAVE = "/res/v1/web/search"


def reply(value, status=200, **headers):
    return answer(json.dumps(value), "application/json", status, **headers)


def search(web, provider, page_served, secret=KEY, **arguments):
    web.pages["/search"] = web.pages[BRAVE] = page_served
    (web.box.top / "key").write_text(secret + "\r\n")
    key = {"key_file": str(web.box.top / "key")} if provider == "brave" else {}
    flags = web.box.policy(search={"provider": provider, "url": SITE, **key})
    return web.call("search_internet", {"query": "q", **arguments}, *flags)


def asked(web):
    return {name: value for name, (value,) in parse_qs(urlsplit(web.requests[-1][1]).query).items()}


def test_without_a_provider_it_is_not_offered_and_doctor_says_how(box):
    with Mcp(box, "--web") as mcp:
        names = json.dumps([tool["name"] for tool in mcp.tools()])
    assert "fetch_url" in names and "search_internet" not in names
    assert "search.provider" in box.call("search_internet", {"query": "q"}, "--web")["reason"]
    assert '"provider": "searxng"' in box.stile("doctor", "--web").stdout


def test_searxng(web):
    results = [{"url": "https://a.test/", "title": "A\nb", "content": "About a", "publishedDate": None},
               {"url": "https://b.test/"}, {"title": "no address"}]
    result = search(web, "searxng", reply({"results": results, "unresponsive_engines": [["x", "timeout"]]}),
                    query="é &a=b\u00a0!! :fr", page=2)
    assert result["text"].startswith("1. A b\n   https://a.test/\n   About a\n2. (no title)\n   https://b.test/\n")
    assert "page=3" in result["text"] and "x (timeout)" in result["text"]
    assert asked(web) == {"q": 'é &a=b "!!" ":fr"', "format": "json", "pageno": "2"}


def test_brave_pages_and_keeps_its_key(web):
    command_lines = []

    def echo_key(handler):
        for process in Path("/proc").glob("[0-9]*"):
            try:
                command_lines.append((process / "cmdline").read_bytes())
            except OSError:
                pass
        item = {"url": "https://a.test/", "title": "It&#x27;s", "description": handler.headers["X-Subscription-Token"]}
        reply({"query": {"more_results_available": False}, "web": {"results": [item]}})(handler)

    result = search(web, "brave", echo_key, page=3)
    assert result["text"].startswith("1. It's\n   https://a.test/\n   [redacted]\n") and result["next"] is None
    assert asked(web)["offset"] == "2"
    assert any(b"stile-fetch" in line for line in command_lines)
    assert KEY not in json.dumps(result) + web.box.stile("log", "--json").stdout + str(command_lines)
    assert search(web, "brave", None, page=11)["status"] == "invalid"


@pytest.mark.parametrize("secret, echo", [
    (KEY, "<strong>fake</strong>-key-0123"),
    (KEY, 'fake-<span class="hit">key</span>-0123'),
    (KEY, "fake-&lt;b&gt;key&lt;/b&gt;-0123"),
    (KEY, "fake\u200b-key\n-01\x7f23"),
    ("fake+key/01==", "fake%2Bkey%2f01%3D%3D"),
    ("fake+key/01==", "fake&#43;key&#x2F;01=="),
    ("fake&amp;key", "fake&amp;key"),
    ("fake%25key", "fake%25key"),
    ("fake%25key", "fake%2525key"),
])
def test_an_echo_of_the_key_is_redacted(web, secret, echo):
    item = {"url": "https://a.test/", "title": f"a {echo} b"}
    text = search(web, "brave", reply({"web": {"results": [item]}}), secret=secret)["text"]
    assert text.startswith("1. a [redacted] b\n")


def test_text_that_only_starts_like_the_key_is_kept(web):
    item = {"url": "https://a.test/", "title": "fake <b>-key%2D012 fake-key-<"}
    assert search(web, "brave", reply({"web": {"results": [item]}}))["text"].startswith(f"1. {item['title']}\n")


def test_a_key_pasted_in_place_of_its_file_is_not_repeated(box):
    flags = box.policy(search={"provider": "brave", "url": SITE, "key_file": KEY})
    result = box.call("search_internet", {"query": "q"}, "--web", *flags)
    assert "search.key_file" in result["reason"] and "No such file" in result["reason"]
    assert KEY not in json.dumps(result)


@pytest.mark.parametrize("provider, page, status, words", [
    ("searxng", reply({"results": []}), "ok", "No results."),
    ("brave", reply({"type": "search", "query": {"original": "q"}}), "ok", "No results."),
    ("searxng", reply({"results": [], "unresponsive_engines": [["x", "CAPTCHA"]]}), "failed", "x (CAPTCHA)"),
    ("searxng", answer("<p>Forbidden", status=403), "failed", "search.formats"),
    ("searxng", answer(status=429), "failed", "rate limit"),
    ("searxng", reply({"error": "search error"}, 500), "failed", "(HTTP 500): search error"),
    ("searxng", answer("<p>Welcome"), "failed", "not SearXNG's JSON"),
    ("brave", reply({}, 429, X_RateLimit_Remaining="0, 50", X_RateLimit_Reset="1, 9000"), "failed", "in 1 s"),
    ("brave", reply({}, 429, X_RateLimit_Limit="1, 0", X_RateLimit_Remaining="0, 0", X_RateLimit_Reset="1, 9000"),
     "failed", "in 1 s"),
    ("searxng", reply({"results": [], "answers": ["42"], "infoboxes": [
        {"infobox": "Six", "content": "A number", "id": "https://a.test/6"}]}), "ok", "2. Six\n   https://a.test/6"),
    ("brave", reply({"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}, 422), "failed", "rejected the key"),
    ("brave", reply({"error": {"detail": f"bad {KEY}"}}, 422), "failed", "bad [redacted]"),
    ("brave", redirect("http://other.lab.test" + BRAVE), "failed", "not followed"),
])
def test_each_answer_is_clear(web, provider, page, status, words):
    result = search(web, provider, page)
    assert result["status"] == status and words in result["text"], result
    assert len(web.requests) == 1


def test_a_local_provider_with_a_key_from_a_variable(web):
    def check(handler):
        reply({"results": []}, 200 if handler.headers["Authorization"] == f"Bearer {KEY}" else 401)(handler)

    web.lab.http(8080, {"/search": check}, "127.0.0.1")
    flags = web.box.policy(search={"provider": "searxng", "url": "http://localhost:8080/", "key_variable": "K"})
    flags += ("--allow-host", "other.test")
    assert web.call("search_internet", {"query": "q"}, *flags, env={"K": KEY})["status"] == "ok"
    assert "not set" in web.call("search_internet", {"query": "q"}, *flags)["reason"]
    assert "one word" in web.call("search_internet", {"query": "q"}, *flags, env={"K": "a\r\nB: c"})["reason"]
    assert web.fetch("http://localhost:8080/search", *flags[:2])["status"] == "denied"


def test_a_provider_that_is_down_is_named(web):
    flags = web.box.policy(search={"provider": "searxng", "url": "http://localhost:8080"})
    result = web.call("search_internet", {"query": "q"}, *flags)
    assert result["status"] == "failed" and "SearXNG" in result["reason"] and "refused" in result["reason"]


def test_no_command_can_read_the_key_variable(box):
    flags = box.policy(search={"provider": "brave", "url": SITE, "key_variable": "K"})
    seen = box.run("env; cat /proc/*/environ", *flags, env={"K": KEY})["stdout"]
    assert "PATH=" in seen and KEY not in seen


def test_no_call_can_read_the_key_file(box):
    (box.ws / "key").write_text(KEY)
    flags = box.policy(search={"provider": "brave", "url": SITE, "key_file": str(box.ws / "key")})
    assert KEY not in json.dumps([box.run("cat key", *flags), box.call("read_file", {"path": "key"}, *flags)])


def test_all_tools_and_their_descriptions_take_under_2500_tokens(box):
    with Mcp(box, "--auto", "--web", *box.policy(search={"provider": "searxng", "url": SITE})) as mcp:
        tools = mcp.tools()
        size = len(json.dumps(tools, separators=(",", ":")) + mcp.greeting.get("instructions", ""))
    assert len(tools) == 10 and size < 4 * 2500
