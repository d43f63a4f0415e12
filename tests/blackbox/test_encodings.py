"""Files that are not UTF-8: nothing is guessed, and no edit damages them."""
import pytest

from test_file_tools import change, lines, patch, read

# Each has a character whose second byte is a backslash or a letter.
TWO_BYTES = [("shift_jis", "表示ソ"), ("gbk", "昞乗"), ("big5", "功許"), ("gb18030", "昞😀"), ("cp949", "똠갂")]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding, named", [
    ("utf-8", None), ("utf-8-sig", None), ("utf-16", None), ("utf-32", None), ("utf-16", "utf-16"),
    ("utf-16-be", "utf-16be"), ("cp1252", "cp1252"), ("gb18030", "GB18030")])
def test_encodings_and_line_endings_survive(box, encoding, named, ending):
    def encoded(text):
        return text.replace("\n", ending).encode(encoding)
    more = {"encoding": named} if named else {}
    (box.ws / "f").write_bytes(encoded("café\n5 €\nlast"))
    assert lines(read(box, "f", **more)) == ["café", "5 €", "last"]
    assert patch(box, "é\n5", "é\nthé\n6", **more)["status"] == "ok"
    assert (box.ws / "f").read_bytes() == encoded("café\nthé\n6 €\nlast")


@pytest.mark.parametrize("encoding, word", TWO_BYTES)
def test_without_its_name_no_character_is_split(box, encoding, word):
    content = f"{word} = 1 \\ A\n".encode(encoding)
    (box.ws / "f").write_bytes(content)
    trailing = next(chr(byte) for byte in word.encode(encoding) if byte < 0x80)
    assert "could split" in patch(box, trailing, "/", replace_all=True)["reason"]
    assert "would mix" in patch(box, "= 1", "= 日")["reason"]
    assert (box.ws / "f").read_bytes() == content
    assert patch(box, "= 1", "= 2")["status"] == "ok"
    assert patch(box, "\\", "/", replace_all=True, encoding=encoding.replace("shift_jis", "cp932"))["replacements"] == 1
    assert (box.ws / "f").read_bytes() == f"{word} = 2 / A\n".encode(encoding)


def test_other_bytes_are_shown_without_loss_and_can_be_edited(box):
    (box.ws / "f").write_bytes(b"caf\xe9 \xff\n")
    result = read(box, "f")
    assert lines(result) == ["caf⟨E9⟩ ⟨FF⟩"] and "not UTF-8" in result["notes"][0]
    assert patch(box, "caf⟨E9⟩", "caf⟨E8⟩")["status"] == "ok"
    assert patch(box, " ⟨FF⟩", " é", encoding="utf-8")["status"] == "ok"
    assert (box.ws / "f").read_bytes() == b"caf\xe8 \xc3\xa9\n"
    assert "is now UTF-8" in change(box, "write_file", "f", {"content": "x"})["text"]


@pytest.mark.parametrize("encoding, new, cause", [
    ("cp1252", "日", "cp1252"), ("no-such", "x", "no-such"), ("ascii", "x", "ascii"),
    ("cp1252", "a\U000e0041", "U+E0041"), ("cp1252//IGNORE", "日", "encoding"),
    ("--output=made", "x", "encoding")])
def test_an_encoding_that_does_not_fit_changes_nothing(box, encoding, new, cause):
    (box.ws / "f").write_bytes(b"caf\xe9 1\n")
    result = patch(box, "1", new, encoding=encoding)
    assert result["status"] == "invalid" and cause in result["reason"]
    assert [path.read_bytes() for path in box.ws.iterdir()] == [b"caf\xe9 1\n"]


def test_a_character_with_two_spellings_keeps_its_bytes(box):
    (box.ws / "f").write_bytes(b"\x87\x90 1\n")
    assert "would not keep its bytes" in patch(box, "1", "2", encoding="cp932")["reason"]
    assert (box.ws / "f").read_bytes() == b"\x87\x90 1\n"


def test_a_file_is_written_in_a_named_encoding(box):
    assert change(box, "write_file", "f", {"content": "Мир\n", "encoding": "koi8-r"})["status"] == "ok"
    assert change(box, "write_file", "f", {"content": "日", "encoding": "koi8-r"})["status"] == "invalid"
    assert (box.ws / "f").read_bytes() == "Мир\n".encode("koi8-r")


@pytest.mark.parametrize("encoding", ["shift_jis", "euc-jp"])
def test_no_character_is_written_as_another(box, encoding):
    (box.ws / "f").write_bytes(b"1\n")
    assert "U+00A5" in patch(box, "1", "¥1", encoding=encoding)["reason"]
    assert "U+00A5" in change(box, "write_file", "f", {"content": "¥1", "encoding": encoding})["reason"]
    assert (box.ws / "f").read_bytes() == b"1\n"


@pytest.mark.parametrize("encoding, note", [("UTF-16BE", "now has none"), ("UTF-16", "is now UTF-16LE")])
def test_a_write_that_changes_a_byte_order_mark_says_so(box, encoding, note):
    (box.ws / "f").write_bytes("\ufeffa\n".encode("utf-16-be"))
    assert note in " ".join(change(box, "write_file", "f", {"content": "b\n", "encoding": encoding})["notes"])


def test_the_marks_for_bytes_are_not_written_back_as_text(box):
    (box.ws / "f").write_bytes(b"caf\xe9 noir\n")
    assert "stands for a byte" in change(box, "write_file", "f", {"content": "caf⟨E9⟩\n"})["reason"]
    assert (box.ws / "f").read_bytes() == b"caf\xe9 noir\n"


def test_a_name_that_is_unknown_or_does_not_fit_the_file_is_said_to_be(box):
    (box.ws / "f").write_text("café x\n")
    assert "knows no encoding utf-8-sig" in read(box, "f", encoding="utf-8-sig")["reason"]
    assert "cannot be read as ascii" in read(box, "f", encoding="ascii")["reason"]
    assert "was valid UTF-8" in patch(box, "x", "é", encoding="cp1252")["text"]
    (box.ws / "f").write_text("x\n")
    assert not patch(box, "x", "é", encoding="cp1252")["notes"]
    (box.ws / "f").write_bytes("text\n".encode("utf-16-le"))
    assert "is now UTF-8" in change(box, "write_file", "f", {"content": "z"})["text"]
