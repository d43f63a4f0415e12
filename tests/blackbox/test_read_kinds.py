"""read_file on what is no plain text, and on names that are hard to spell."""
import base64
import json
import os
import struct
import unicodedata
from pathlib import Path

import pytest

from harness import need
from mcp_client import Mcp
from test_fetch import manual
from test_file_tools import change, lines, read


SAMPLES = Path("/usr/lib/python3.11/test/imghdrdata")
KINDS = ["png", "jpeg", "gif", "webp"]


def sample(kind, width=None):
    """A real image from CPython's test suite, with another width in its header if one is given."""
    need(SAMPLES.exists(), "libpython3.11-testsuite")
    data = bytearray((SAMPLES / f"python.{kind.replace('jpeg', 'jpg')}").read_bytes())
    if width:
        layout, offset = {"png": (">I", 16), "jpeg": (">H", data.find(b"\xff\xc0") + 7), "gif": ("<H", 6),
                          "webp": ("<H", 24)}[kind]
        struct.pack_into(layout, data, offset, width - (kind == "webp"))
    return bytes(data)


@pytest.mark.parametrize("flags", [[], ["--compact"]])
@pytest.mark.parametrize("kind", KINDS)
def test_an_image_is_image_content_once_whatever_its_name(box, kind, flags):
    data = sample(kind, 8000) + bytes(3_000_000 if kind == "png" else 0)
    (box.ws / "picture.txt").write_bytes(data)
    with Mcp(box, *flags) as mcp:
        result = mcp.whole("read_file", path="picture.txt")
    image = result["content"].pop()
    assert (image["type"], image["mimeType"], base64.b64decode(image["data"])) == ("image", f"image/{kind}", data)
    assert len(json.dumps(result)) < 1500


@pytest.mark.parametrize("kind", KINDS)
def test_an_image_that_a_model_would_refuse_is_described(box, kind):
    whole = sample(kind)
    for data, words in ((whole + bytes(4_000_000), "Scale or crop"), (sample(kind, 8001), "Scale or crop"),
                        (whole[:30], "damaged"), (whole[:len(whole) // 2], "damaged"), (whole[:-3], "damaged")):
        (box.ws / "f").write_bytes(data)
        result = read(box, "f")
        assert "image" not in result and words in result["text"], len(data)


def test_a_gif_without_a_size_has_that_of_its_frames(box):
    (box.ws / "f").write_bytes(b"GIF89a" + bytes(4) + sample("gif")[10:])
    assert "image" in read(box, "f")


def test_a_pdf_is_read_by_page(box):
    (box.ws / "f.pdf").write_bytes(manual("debian-reference.en.pdf"))
    result = read(box, "f.pdf", pages="30-31")
    assert [line for line in lines(result) if line.startswith("[Page")] == ["[Page 30]", "[Page 31]"]
    assert f"has {result['total_pages']}" in read(box, "f.pdf", pages="9999")["reason"]


def test_a_damaged_pdf_and_pages_of_a_text_are_refused(box):
    box.host("echo %PDF-1.7 >f.pdf; echo text >f.txt")
    assert "PDF" in read(box, "f.pdf")["reason"]
    assert "only a PDF" in read(box, "f.txt", pages="1")["reason"]


def test_a_notebook_is_shown_as_cells(box):
    outputs = [{"text": ["2\n"]}, {"data": {"image/png": "A" * 9000, "text/plain": "<Figure>"}},
               {"traceback": ["\x1b[31mError\x1b[0m", "here"]}, {"ename": "KeyError", "evalue": "'a'", "traceback": []}]
    cells = [{"cell_type": "markdown", "source": "# Title"},
             {"cell_type": "code", "source": ["x = 1\n", "x + 1"], "outputs": outputs}]
    (box.ws / "f.ipynb").write_text(json.dumps({"cells": cells}))
    assert lines(read(box, "f.ipynb")) == [
        "[Cell 1: markdown]", "# Title", "[Cell 2: code]", "x = 1", "x + 1", "[Output]", "2",
        "[Output, with an image that is not shown]", "<Figure>", "[Output]", "Error", "here",
        "[Output]", "KeyError: 'a'"]
    assert lines(read(box, "f.ipynb", encoding="utf-8"))[0].startswith('{"cells"')
    (box.ws / "f.ipynb").write_text("<<<<<<< ours\n")
    assert lines(read(box, "f.ipynb")) == ["<<<<<<< ours"]


def test_a_notebook_of_countless_values_is_shown_as_text(box):
    (box.ws / "f.ipynb").write_text('{"cells": [\n' + "{}," * 300_000 + "{}]}")
    assert lines(read(box, "f.ipynb", limit=1)) == ['{"cells": [']
    (box.ws / "f.ipynb").write_text(json.dumps({"cells": [{"cell_type": "raw", "source": '"{},' * 300_000}]}))
    assert lines(read(box, "f.ipynb", limit=1)) == ["[Cell 1: raw]"]


def test_a_folder_is_listed_as_the_view_has_it(box):
    box.host("mkdir sub private; echo abc >a; ln -s a link; touch private/name $'odd\\n\\e'")
    assert lines(read(box, ".")) == ["a  (4 B)", "link -> a", "odd\\n\\x1b  (0 B)", "private/", "sub/"]
    assert lines(read(box, ".", offset=4, limit=1)) == ["private/"]
    assert "name" not in lines(read(box, "private", "--hide", "private") | {"status": "ok"})


@pytest.mark.parametrize("stored, written", [
    (unicodedata.normalize("NFD", "résumé/é.txt"), "résumé/é.txt"), ("at 9.41\u202fAM.txt", "at 9.41 AM.txt"),
    ("it\u2019s", "it's"), ("c\u043enfig", "config"), ("a\u200bb", "ab")])
def test_a_name_that_looks_the_same_is_found_and_its_twin_is_noted(box, stored, written):
    (box.ws / stored).parent.mkdir(exist_ok=True)
    (box.ws / stored).write_text("old\n")
    result = read(box, written)
    assert lines(result) == ["old"] and "looks the same" in result["notes"][0]
    assert "looks the same" in change(box, "delete_file", written, {})["text"]
    assert "looks the same" in change(box, "write_file", written, {"content": "new\n"})["text"]
    assert ((box.ws / stored).read_text(), lines(read(box, written))) == ("old\n", ["new"])


def test_every_listed_name_can_be_read(box):
    names = [b"caf\xe9", b"caf\xe8", b"a\nb", b"tab\t", b"esc\x1b[1m", b"back\\slash", b"d\xff/in\xfe",
             "\u202e!".encode(),
             b"-dash", b" space "]
    os.mkdir(os.fsencode(box.ws) + b"/d\xff")
    for number, name in enumerate(names):
        (box.ws / os.fsdecode(name)).write_text(f"{number}\n")
    listed = box.call("search_files", {"pattern": "*", "target": "files"})["text"].split("\n")[:-1]
    assert sorted(int(lines(read(box, name))[0]) for name in listed) == list(range(len(names)))


def test_the_tool_and_not_the_grant_decides_whether_a_twin_is_taken(box):
    (box.ws / "caf\u00e9").mkdir()
    with Mcp(box, "--auto", "--grant", "workspace:write") as mcp:
        assert mcp.call("read_file", path="cafe\u0301")["status"] == "ok"
        result = mcp.call("terminal", command="pwd", workdir="cafe\u0301")
        assert result["status"] == "not_found" and "the path is not" in result["notes"][0]
