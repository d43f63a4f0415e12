"""read_file, write_file, patch and delete_file."""
import ctypes
import os
import stat
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import IS_ROOT, STILE, need
from mcp_client import NO, YES, Mcp

WRITES = [("write_file", {"content": "new\n"}), ("patch", {"old_string": "old", "new_string": "new"})]
CHANGES = [*WRITES, ("delete_file", {})]


def read(box, path, *flags, **more):
    return box.call("read_file", {"path": str(path), **more}, *flags)


def change(box, tool, path, arguments, *flags):
    return box.call(tool, {"path": str(path), **arguments}, "--auto", *flags)


def patch(box, old, new, **more):
    return change(box, "patch", "f", {"old_string": old, "new_string": new, **more})


def lines(result):
    assert result["status"] == "ok", result
    return [line.split("\t", 1)[1] for line in result["text"].split("\n") if "\t" in line]


@pytest.mark.parametrize("tool, arguments, cause", [
    ("read_file", {}, '"path" is required'),
    ("read_file", {"path": ""}, "must not be empty"),
    ("read_file", {"path": "f", "offset": 0}, '"offset" must be at least 1'),
    ("read_file", {"path": "f", "limit": "3"}, "must be an integer"),
    ("read_file", {"path": "f", "limit": 1.5}, "must be an integer"),
    ("write_file", {"path": "f", "content": "x", "approved": True}, 'unknown field "approved"'),
    ("patch", {"path": "f", "old_string": "a", "new_string": "a"}, "are the same"),
    ("search_files", {"pattern": "a", "target": "names"}, "one of content, files"),
    ("terminal", {"command": "touch f", "timeout": 601}, "at most 600. Seconds"),
    ("terminal", {"command": "touch f", "capabilities": "network"}, "array"),
    ("terminal", {"command": "touch f", "capabilities": ["gpu"]}, "reserved"),
    ("terminal", {"command": "touch f", "background": True}, "needs a session"),
    ("job", {"action": "read"}, 'needs an "id"'),
    ("shell", {}, "the tools are read_file"),
])
def test_bad_arguments_are_named(box, tool, arguments, cause):
    result = box.call(tool, arguments, "--auto")
    assert result["status"] == "invalid" and cause in result["reason"], result
    assert not os.listdir(box.ws)


def test_a_tool_off_the_surface_cannot_be_called(box):
    result = change(box, "write_file", "f", {"content": "x"}, "--surface", "research")
    assert result["status"] == "denied" and "--surface coding" in result["reason"]
    assert not os.listdir(box.ws)


def test_reads_a_numbered_window(box):
    box.host("seq 10 >f; printf 'a\\nb' >g; : >empty")
    window = read(box, "f", offset=3, limit=2)
    assert window["text"] == "     3\t3\n     4\t4\n[lines 3-4 of 10; continue with offset=5]"
    assert read(box, box.ws / "f", offset=10, limit=None)["text"] == "    10\t10\n"
    assert "the last line is 10" in read(box, "f", offset=11)["text"]
    assert "no newline at the end" in read(box, "g")["text"]
    assert "empty" in read(box, "empty")["text"]
    assert [read(box, name)["status"] for name in ("missing", "f/x", "f/", "missing/../f")] == ["not_found"] * 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_pages_give_every_line_once(box, encoding):
    wanted = [f"{number} " + "€😀" * 130 for number in range(1500)]
    (box.ws / "f").write_bytes("\r\n".join(wanted).encode(encoding))
    found, offset = [], 1
    with Mcp(box) as mcp:
        while offset:
            result = mcp.call("read_file", path="f", offset=offset)
            assert len(result["text"].encode()) < 40000
            found += lines(result)
            offset = result["next_offset"]
    assert found == wanted


def test_huge_files_and_lines_are_streamed(box):
    box.host("seq 1000 >sparse; truncate -s 2G sparse")
    (box.ws / "long").write_text("x" * 20_000_000 + "END\nnext\n")
    with Mcp(box) as mcp:
        def peak():
            with open(f"/proc/{mcp.process.pid}/status") as status:
                return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        assert lines(mcp.call("read_file", path="sparse", limit=1)) == ["1"]
        before = peak()
        assert lines(mcp.call("read_file", path="sparse"))[999] == "1000"
        first, second = lines(mcp.call("read_file", path="long"))
        assert "offset=1 column=2001" in first and second == "next"
        assert lines(mcp.call("read_file", path="long", column=19_999_999, limit=1)) == ["xxEND"]
        assert peak() - before < 16 * 1024


def test_binary_and_special_files_are_described(box):
    box.host("cp /bin/true f; mkfifo pipe; mkdir folder; ln -s loop loop")
    assert "ELF" in read(box, "f")["text"] and "binary" in patch(box, "ELF", "FLE")["reason"]
    assert "named pipe" in read(box, "pipe")["text"]
    assert read(box, "folder")["text"] == "[the folder is empty]"
    assert "loop" in read(box, "loop")["reason"]
    for name in ("pipe", "folder", "new/"):
        assert change(box, "write_file", name, {"content": "x"})["status"] == "invalid"
    assert change(box, "delete_file", "folder", {})["status"] == "invalid"
    assert sorted(os.listdir(box.ws)) == ["f", "folder", "loop", "pipe"]


def test_patch_needs_one_exact_match(box):
    (box.ws / "f").write_text("x = 1\n\tcall(one, two)\nx = 1\n\n")
    assert "2 times in f, at lines 1, 3" in patch(box, "x = 1", "x = 2")["reason"]
    missed = patch(box, "    call(one, two)", "y")
    assert missed["status"] == "not_found" and '"\\tcall(one, two)"' in missed["text"]
    assert patch(box, "x = 1", "x = x = 1", replace_all=True)["replacements"] == 2
    assert (box.ws / "f").read_text() == "x = x = 1\n\tcall(one, two)\nx = x = 1\n\n"


def test_write_makes_parents_and_delete_removes(box):
    assert change(box, "write_file", "a/b c/-d", {"content": "é\r\n"}, "--no-checkpoint")["changed"] == ["a/b c/-d"]
    assert (box.ws / "a/b c/-d").read_bytes() == "é\r\n".encode()
    assert change(box, "delete_file", "a/b c/-d", {})["status"] == "ok"
    assert change(box, "delete_file", "a/b c/-d", {})["status"] == "not_found"
    assert not os.listdir(box.ws / "a/b c")


@pytest.mark.parametrize("tool, arguments", CHANGES)
def test_safe_mode_changes_nothing(box, tool, arguments):
    (box.ws / "f").write_text("old\n")
    assert box.call(tool, {"path": "f", **arguments})["status"] == "denied"
    assert (box.ws / "f").read_text() == "old\n"


def acl(group):
    entries = [(0x01, 7, -1), (0x04, 4, -1), (0x08, 6, group), (0x10, 6, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.mark.parametrize("tool, arguments", WRITES)
def test_mode_and_attributes_are_kept(box, tool, arguments):
    def facts(path):
        status = path.stat()
        return status.st_mode, status.st_uid, status.st_gid, {n: os.getxattr(path, n) for n in os.listxattr(path)}
    box.host("for f in 755 600 acl; do echo old >$f; done; chmod 755 755; chmod 600 600")
    try:
        os.setxattr(box.ws / "600", "user.origin", b"\0kept")
        os.setxattr(box.ws / "acl", "system.posix_acl_access", acl(4242))
        os.setxattr(box.ws, "system.posix_acl_default", acl(4343))
    except OSError as error:
        need(False, f"extended attributes and ACLs: {error}")
    for path in list(box.ws.iterdir()):
        before = facts(path)
        assert change(box, tool, path, arguments)["status"] == "ok"
        assert (path.read_text(), facts(path)) == ("new\n", before)
    assert len(os.listdir(box.ws)) == 3


@pytest.mark.parametrize("tool, arguments", WRITES)
def test_what_cannot_be_kept_is_refused(box, tool, arguments):
    box.host("echo old >linked; ln linked twin; echo old >locked; chmod 444 locked")
    causes = {"linked": "hard links", "locked": "permissions"}
    if IS_ROOT:
        box.host("echo old >foreign; chmod 666 foreign; chown 4242 foreign")
        causes["foreign"] = "owner"
    for name, cause in causes.items():
        assert cause in change(box, tool, name, arguments)["reason"]
    assert [path.read_text() for path in box.ws.iterdir()] == ["old\n"] * (len(causes) + 1)


def test_root_writes_as_the_workspace_owner(box):
    if not IS_ROOT:
        pytest.skip("only root can work in another user's workspace")
    box.host("echo old >f; chown -R 4242:4242 .; echo secret >root-only; chmod 600 root-only")
    with Mcp(box, "--auto") as mcp:
        assert mcp.call("patch", path="f", old_string="old", new_string="new")["status"] == "ok"
        assert mcp.call("write_file", path="d/g", content="x")["status"] == "ok"
        assert mcp.call("read_file", path="root-only")["status"] == "denied"
        spilled = mcp.call("terminal", command="cd d; seq 20000")
        assert lines(mcp.call("read_file", path=spilled["notes"][0].split()[-1], limit=1)) == ["1"]
        assert mcp.out("ls") == "g\n"
    assert {(box.ws / name).stat().st_uid for name in ("f", "d", "d/g")} == {4242}


def test_links_inside_the_workspace_are_followed_and_kept(box):
    box.host(f"mkdir -p a/b; echo old >a/real; ln -s a/b deep; ln -s ../real a/b/up; ln -s {box.ws}/made dangling")
    assert lines(read(box, "deep/../real")) == ["old"]
    assert change(box, "write_file", "deep/up", {"content": "new"})["status"] == "ok"
    assert change(box, "write_file", "dangling", {"content": "made"})["status"] == "ok"
    assert (box.ws / "a/b/up").is_symlink() and (box.ws / "dangling").is_symlink()
    for link in ("deep/up", "deep", "dangling"):
        assert change(box, "delete_file", link, {})["status"] == "ok"
    assert box.host("find . | sort; cat a/real made") == ".\n./a\n./a/b\n./a/real\n./made\nnewmade"


@pytest.mark.parametrize("tool, arguments", [*CHANGES, ("read_file", {}), ("search_files", {"pattern": "old"})])
def test_no_path_leads_outside(box, tool, arguments):
    outside = box.top / "outside/f"
    box.host(f"mkdir ../outside; echo old-canary >{outside}; ln -s ../outside up; ln -s {outside.parent} absolute")
    with Mcp(box, "--auto") as mcp:
        for path in (outside, "../outside/f", "up/f", "absolute/f", f"/proc/self/root{outside}"):
            result = mcp.call(tool, path=str(path), **arguments)
            assert result["status"] in ("denied", "not_found") and "canary" not in result["text"], result
    assert outside.read_text() == "old-canary\n"


@pytest.mark.parametrize("tool, arguments", CHANGES)
def test_protected_paths_are_held_or_refused(box, tool, arguments):
    box.host("git init -q; mkdir sub; echo old | tee .mcp.json .git/hooks/x sub/own.key; ln -s .git/hooks hooks")
    before = box.host("find . -type f | sort | xargs cksum")
    for path in (".mcp.json", "sub/../.mcp.json", "hooks/x", "sub/own.key"):
        assert "are held" in change(box, tool, path, arguments, "--protect", "*.key")["text"], path
        assert box.stile("held", "drop", ".").returncode == 0
    for path in (".git/config", "new/.git/config"):
        assert change(box, tool, path, arguments)["status"] == "denied", path
    assert box.host("find . -type f | sort | xargs cksum") == before and not (box.ws / "new").exists()


def test_a_path_is_judged_as_written_and_as_resolved(box):
    box.host("mkdir sub; ln -s sub alias; ln -s ../plain sub/link.key")
    for path, target, words in (("alias/secret", "sub/secret", "not on the host: {}."),
                                ("sub/link.key", "plain", "leads to {}) cannot be changed")):
        result = change(box, "write_file", path, {"content": "x"}, "--protect", "sub/secret", "--protect", "*.key")
        assert words.format(box.ws / target) in result["text"]

        assert not (box.ws / target).exists()


def test_a_linked_folder_is_resolved_before_a_path_is_judged(box):
    box.host("mkdir sub; ln -s sub alias; echo canary >sub/hidden; echo old >sub/f")
    assert read(box, "alias/hidden", "--hide", box.ws / "sub/hidden")["status"] == "denied"
    assert change(box, "write_file", "alias/f", {"content": "x"}, "--writable", "sub")["status"] == "ok"
    assert (box.ws / "sub/f").read_text() == "x"


def test_the_policy_sets_where_file_tools_reach(box):
    box.host("mkdir src ../more ../shown; echo canary | tee hidden ../shown/f")
    flags = ("--add-dir", box.top / "more", "--read", box.top / "shown", "--hide", box.ws / "hidden")
    assert change(box, "write_file", "../more/f", {"content": "x"}, *flags)["status"] == "ok"
    assert lines(read(box, "../shown/f", *flags)) == ["canary"]
    assert change(box, "write_file", "../shown/f", {"content": "x"}, *flags)["status"] == "denied"
    assert read(box, "hidden", *flags)["status"] == "denied"
    assert change(box, "write_file", "src/f", {"content": "x"}, "--writable", "src")["status"] == "ok"
    reason = change(box, "write_file", "f", {"content": "x"}, "--writable", "src")["reason"]
    assert "f cannot be changed" in reason and "--writable" in reason


def test_tmp_takes_a_write_only_while_it_lasts(box):
    assert change(box, "write_file", "/tmp/note", {"content": "x"})["status"] == "denied"
    with Mcp(box, "--auto") as mcp:
        assert mcp.call("write_file", path="/tmp/note", content="shared")["status"] == "ok"
        assert mcp.out("cat /tmp/note") == "shared"
        assert mcp.call("write_file", path="~/.bashrc", content="x")["status"] == "denied"


def test_a_folder_that_turns_into_a_link_misleads_no_write(box):
    box.host("git init -q; mkdir d ../outside; ln -s .git/hooks hooks; ln -s ../outside out")
    hooks = sorted(os.listdir(box.ws / ".git/hooks"))
    renameat2, done = ctypes.CDLL(None).renameat2, threading.Event()

    def swap():
        while not done.is_set():
            for link in ("hooks", "hooks", "out", "out"):
                assert renameat2(-100, bytes(box.ws / "d"), -100, bytes(box.ws / link), 2) == 0

    with Mcp(box, "--auto", "--no-checkpoint") as mcp, ThreadPoolExecutor() as pool:
        swapping = pool.submit(swap)
        try:
            results = [mcp.call("write_file", path=f"d/{n}", content="x") for n in range(150)]
        finally:
            done.set()
        swapping.result()
    assert sorted(os.listdir(box.ws / ".git/hooks")) == hooks and not os.listdir(box.top / "outside")
    assert len(os.listdir(box.ws / "d")) == len([result for result in results if result["changed"]]) < len(results)


def test_parallel_edits_all_land(box):
    box.host("seq -f '<%g>' 20 >f")
    with Mcp(box, "--auto") as mcp:
        mcp.call("read_file", path="f")
        calls = [mcp.start("patch", path="f", old_string=f"<{n}>", new_string=f"[{n}]") for n in range(1, 13)]
        assert {mcp.result(call)["status"] for call in calls} == {"ok"}
    with ThreadPoolExecutor(8) as pool:
        assert {r["status"] for r in pool.map(lambda n: patch(box, f"<{n}>", f"[{n}]"), range(13, 21))} == {"ok"}
    assert (box.ws / "f").read_text() == box.host("seq -f '[%g]' 20")


@pytest.mark.parametrize("tool, arguments", CHANGES)
def test_a_file_that_changed_must_be_read_again(box, tool, arguments):
    file = box.ws / "f"
    box.host("echo old 1 >f; ln -s f link")
    with Mcp(box, "--auto") as mcp:
        mcp.call("read_file", path="link")
        times = file.stat()
        file.write_text("old 2\n")
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
        assert "changed since this session read it" in mcp.call(tool, path="f", **arguments)["reason"]
        assert file.read_text() == "old 2\n"
        mcp.call("read_file", path="f")
        file.touch()
        assert mcp.call(tool, path="f", **arguments)["status"] == "ok"


def test_a_full_disk_loses_nothing(box):
    script = """mount -t tmpfs -o size=64k tmpfs "$PWD"; cd "$PWD"; echo old >f
        head -c 1M /dev/zero >filler 2>/dev/null || :
        for path in f new/folder/g; do
            "$0" call --auto write_file '{"path": "'$path'", "content": "new"}' || :
        done
        ls -A; cat f"""
    unshare = "unshare -m" if IS_ROOT else "unshare -mc --keep-caps"
    stile = STILE if IS_ROOT else f"setpriv --ambient-caps=-all {STILE}"
    (box.top / "script").write_text(script.replace('"$0"', stile))
    output = box.host(f"{unshare} bash -e {box.top}/script")
    assert output.count('"status":"failed"') == 2 and "No space left" in output, output
    assert output.endswith("}\nf\nfiller\nold\n")


def test_a_reader_never_sees_half_a_write(box):
    contents = ["a" * 300_000, "b" * 200_000]
    (box.ws / "f").write_text(contents[0])
    with Mcp(box, "--auto", "--no-checkpoint") as mcp, ThreadPoolExecutor() as pool:
        writing = pool.submit(lambda: {mcp.call("write_file", path="f", content=c)["status"] for c in contents * 10})
        while not writing.done():
            assert (box.ws / "f").read_text() in contents
        assert writing.result() == {"ok"}
    assert os.listdir(box.ws) == ["f"] and stat.S_ISREG((box.ws / "f").lstat().st_mode)


@pytest.mark.parametrize("tool, arguments", CHANGES)
def test_a_staged_change_lands_only_when_accepted(box, tool, arguments):
    box.host("echo old >f; chmod 751 f")
    answers = [NO, YES]
    with Mcp(box, "--auto", "--stage", answer=lambda text: answers.pop(0)) as mcp:
        mcp.call("read_file", path="f")
        assert mcp.call(tool, path="f", **arguments)["status"] != "ok"
        assert (box.ws / "f").read_text() == "old\n"
        mcp.call("read_file", path="f")
        assert mcp.call(tool, path="f", **arguments)["status"] == "ok"
    assert box.host("find . -type f -printf '%m %f ' -exec cat {} +") == ("751 f new\n" if arguments else "")


def test_a_miss_says_where_the_file_tools_look(box):
    box.host("mkdir d; touch d/f")
    with Mcp(box) as mcp:
        assert mcp.call("read_file", path="f")["notes"] == []
        mcp.out("cd d")
        assert "starts at the workspace" in mcp.call("read_file", path="f")["text"]
        assert "do not see /proc" in mcp.call("read_file", path="/proc/cpuinfo")["text"]
