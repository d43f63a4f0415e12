"""search_files, with the real ripgrep."""
import os
import shutil

import pytest

from harness import need
from mcp_client import Mcp


@pytest.fixture(autouse=True)
def ripgrep():
    need(shutil.which("rg"), "ripgrep")


def search(box, pattern, *flags, **more):
    return box.call("search_files", {"pattern": pattern, **more}, *flags)


def found(result):
    assert result["status"] == "ok", result
    return [line for line in result["text"].split("\n") if not line.startswith("[")]


def test_finds_lines_with_context(box):
    box.host("mkdir src; seq 20 >src/a.c; echo 5 >b.h; printf -- -e >./-e")
    assert found(search(box, "^5$")) == ["b.h:1:5", "src/a.c:5:5"]
    assert found(search(box, "^(5|7|15)$", path="src/a.c", context=1)) == [
        "src/a.c-4-4", "src/a.c:5:5", "src/a.c-6-6", "src/a.c:7:7", "src/a.c-8-8", "--",
        "src/a.c-14-14", "src/a.c:15:15", "src/a.c-16-16"]
    assert found(search(box, "^5$", glob="*.h")) == found(search(box, "^5$", glob="!*.c")) == ["b.h:1:5"]
    assert found(search(box, "^5$", path="src", glob="src/*.c")) == ["src/a.c:5:5"]
    assert found(search(box, "-e", path="-e")) == ["-e:1:-e"]
    assert "no matches" in search(box, "absent")["text"] and found(search(box, "5", glob="*.py")) == []


def test_lists_files(box):
    box.host("mkdir -p src/deep; touch src/a.c src/deep/b.h main.c .config.yml $'new\\nline'")
    for pattern, more, wanted in [
        ("*.c", {}, ["main.c", "src/a.c"]),
        ("src/**/*.{c,h}", {}, ["src/a.c", "src/deep/b.h"]),
        ("config", {}, [".config.yml"]),
        ("*", {"path": "src/deep"}, ["src/deep/b.h"]),
        ("a*", {"glob": "*.c"}, ["src/a.c"]),
        ("line", {}, ["new\\nline"]),
        ("*.py", {}, []),
    ]:
        assert found(search(box, pattern, target="files", **more)) == wanted


@pytest.mark.parametrize("target, pattern, count", [("content", "hit", 120), ("files", "*", 40)])
def test_pages_follow_each_other(box, target, pattern, count):
    box.host("for n in $(seq 40); do mkdir -p d$((n % 7)); printf 'hit\\nhit\\nhit\\n' >d$((n % 7))/$n; done")
    with Mcp(box) as mcp:
        whole = found(mcp.call("search_files", pattern=pattern, target=target, limit=1000))
        paged, offset = [], 0
        while offset is not None:
            result = mcp.call("search_files", pattern=pattern, target=target, limit=20, offset=offset)
            paged += found(result)
            offset = result["next_offset"]
    assert paged == whole and len(set(whole)) == count


def test_a_full_page_ends_the_search(box):
    box.host("seq 3000000 >f")
    result = search(box, "1", limit=2)
    assert found(result) == ["f:1:1", "f:10:10"]
    assert (result["next_offset"], result["reason"], result["notes"]) == (2, None, [])


def test_says_what_it_skipped(box):
    box.host("""git init -q; mkdir build .github; printf 'build\\n*.log\\n' >.gitignore
        echo hit | tee build/a.log b.log .github/c.log2 .git/d locked; chmod 0 locked""")
    result = search(box, "^hit")
    assert found(result) == [".github/c.log2:1:hit"]
    assert "b.log, build" in result["notes"][0] and "locked" in result["notes"][1]
    assert found(search(box, "^hit", glob="*.log")) == []
    assert found(search(box, "^hit", glob="*.log", include_ignored=True)) == ["b.log:1:hit", "build/a.log:1:hit"]
    assert found(search(box, "^hit", path=".git")) == [".git/d:1:hit"]


def test_odd_encodings_and_long_lines(box):
    box.host(r"printf '\377\376h\0i\0\n\0' >a; printf 'hi\r\n' >b; printf 'caf\351 hi\n' >c")
    (box.ws / "d").write_text("é" * 5000 + " hi\n" + "\"\x01é\\" * 1_000_000 + " hi\n" + "hi " * 100_000 + "hi\n")
    result = search(box, "hi$")
    assert found(result)[:3] == ["a:1:hi", "b:1:hi", "c:1:caf� hi"]
    near, far, many = found(result)[3:]
    assert near.endswith("é hi") and "the match is at byte 5000002" in far and many.startswith("d:3:hi hi")
    assert len(result["text"]) < 2000 and len(found(search(box, "hi", path="d"))) == 3


def test_bad_input_names_the_cause(box):
    box.host("mkfifo pipe; touch f")
    for result, cause in [(search(box, "(a"), "unclosed group"), (search(box, "a", glob="[a"), "glob"),
                          (search(box, "a", path="pipe"), "named pipe")]:
        assert result["status"] == "invalid" and cause in result["reason"], result
    assert search(box, "a", path="missing")["status"] == "not_found"


def test_ripgrep_is_confined(box):
    box.host("echo canary | tee ../outside secret; ln -s ../outside link")
    assert found(search(box, "canary", "--hide", box.ws / "secret")) == []
    fake = box.ws / "bin/rg"
    fake.parent.mkdir()
    fake.write_text(f"#!/bin/sh\ntouch {box.ws}/marker {box.top}/marker\nexit 127\n")
    fake.chmod(0o755)
    result = box.call("search_files", {"pattern": "a"}, "--auto", "--env", f"PATH={fake.parent}:{os.defpath}")
    assert result["status"] == "failed" and "install ripgrep" in result["reason"]
    assert not (box.ws / "marker").exists() and not (box.top / "marker").exists()


@pytest.mark.parametrize("pattern", [r"a\nb", "(?<=a)b"])
def test_a_refusal_names_no_flag_that_a_caller_cannot_pass(box, pattern):
    result = box.call("search_files", {"pattern": pattern})
    assert result["status"] == "invalid" and "--" not in result["text"] and "one line" in result["text"]


def test_a_path_that_is_taken_for_a_glob_gets_a_note(box):
    box.host("mkdir -p 'app/[id]' app/i; touch 'app/[id]/page.tsx' app/i/page.tsx")
    assert "\\[id\\]" in search(box, "app/[id]/page.tsx", target="files")["notes"][0]
    escaped = search(box, "app/\\[id\\]/page.tsx", target="files")
    assert found(escaped) == ["app/[id]/page.tsx"] and not escaped["notes"]
    assert "whole path" in search(box, "app/i", target="files")["notes"][0]
