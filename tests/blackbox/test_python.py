"""The operations for programs, through the Python package."""
import asyncio
import base64
import contextlib
import errno
import io
import os
import random
import signal
import subprocess
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import stile
from stile.scratch import ScratchSession

from harness import PATIENCE, STILE, eventually
from mcp_client import Mcp
from processes import children

BYTES = random.Random(1).randbytes(3_000_001)


@pytest.fixture(autouse=True)
def as_the_boxs_user(box, monkeypatch):
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in {**box.env, "STILE_PROGRAM": STILE}.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(name="session")
def session_fixture(box):
    with stile.Session(box.ws) as session:
        yield session


@pytest.mark.parametrize("argv, more", [
    (["cat"], {"input": BYTES}), (["cat", "/dev/stdin"], {"input": b"a\0\r\n"}), (["cat"], {}),
    (["sh", "-c", r"printf '\033[1m\377\r'; printf e >&2; exit 3"], {}),
    (["printf", "%s|", "a b", "$HOME", "", "*", "é", *["x"] * 500], {}), (["pwd"], {"cwd": "sub"}),
    (["printenv", "A"], {"env": {"A": "b=\n c"}}), (["head", "-c1"], {"input": BYTES})], ids=range(8))
def test_exec_gives_what_subprocess_does(box, session, argv, more):
    (box.ws / "sub").mkdir()
    bare = subprocess.run(argv, capture_output=True, **{"input": b"", **more, "cwd": box.ws / more.get("cwd", "")})
    done = session.exec(argv, **more)
    assert (done.exit_code, done.stdout, done.stderr) == (bare.returncode, bare.stdout, bare.stderr)


def test_a_failed_command_is_a_result_and_all_else_is_a_typed_error(session):
    assert session.exec(["no-such-program"]).exit_code == 127
    assert session.exec(["sh", "-c", "kill -9 $$"]).signal == 9
    with pytest.raises(TimeoutError) as raised:
        session.exec(["sh", "-c", "echo begun; sleep 600"], timeout=2)
    assert raised.value.result.stdout == b"begun\n"
    with pytest.raises(stile.OutputTooLong) as raised:
        session.exec(["yes"], max_output=6)
    assert raised.value.result.stdout == b"y\ny\ny\n"
    with pytest.raises(FileNotFoundError):
        session.exec(["true"], cwd="missing")
    for argv in "ls -l", [], ["a\0"], [os.fsdecode(b"\xff")]:
        with pytest.raises(stile.Invalid):
            session.exec(argv, input=b"left over")
    assert session.exec(["cat"]).stdout == b""


def test_a_command_cannot_change_its_input(session):
    assert session.exec(["sh", "-c", "chmod 666 /dev/stdin; echo x >>/dev/stdin; cat"], input="in").stdout == b"in"


def test_output_streams_and_a_command_can_be_killed(session):
    with session.start(["sh", "-c", "echo up >&2; exec 9>/tmp/lock; flock 9; echo held; sleep 600"]) as process:
        chunks = iter(process)
        assert {next(chunks), next(chunks)} == {("stderr", b"up\n"), ("stdout", b"held\n")}
        process.kill()
        assert process.wait().status == "cancelled"
    assert session.exec(["flock", "-n", "/tmp/lock", "true"]).exit_code == 0


def test_files_are_exact_and_their_errors_typed(box, session):
    assert session.write("new/é", BYTES).changed == ["new", "new/é"]
    assert session.read("new/é") == BYTES == (box.ws / "new/é").read_bytes()
    (box.ws / "new/é").write_text("the user's")
    session.write("new/é", b"")
    assert session.read("new/é") == b""
    (box.home / "secret").write_text("fake")
    (box.ws / "link").symlink_to(box.home / "secret")
    for path, kind, code in [("new/e\u0301", FileNotFoundError, errno.ENOENT), ("new", IsADirectoryError, errno.EISDIR),
                             ("new/é/x", NotADirectoryError, errno.ENOTDIR), ("link", PermissionError, errno.EACCES)]:
        with pytest.raises(kind) as raised:
            session.read(path)
        assert raised.value.errno == code
    for path, kind in ("new", IsADirectoryError), ("link", PermissionError), ("../out", PermissionError):
        with pytest.raises(kind):
            session.write(path, b"x")
    assert (box.home / "secret").read_text() == "fake"
    session.write("long", BYTES)
    with pytest.raises(stile.OutputTooLong):
        session.read("long", max_output=100)


def test_a_programs_write_is_held_or_unseen_as_the_users_would_be(box, session):
    assert "held" in " ".join(session.write(".envrc", "evil").notes) and not (box.ws / ".envrc").exists()
    (box.ws / "f").write_text("one")
    session.call("read_file", path="f")
    session.write("f", "other")
    assert "has changed" in session.call("write_file", path="f", content="two").text


def test_a_tree_goes_out_and_in(box, session):
    box.host("mkdir -p a/{b,skip,empty}; echo x >a/b/run; chmod 751 a/b/run; ln -s b/run a/link; touch a/skip/x")
    session.unpack(session.pack("a", exclude=["skip"]), "copy/deep")
    listing = "find . ! -path './skip*' -printf '%p %y %m %l\\n' | sort; cat link"
    assert box.host(f"cd copy/deep; test ! -e skip; {listing}") == box.host(f"cd a; {listing}")
    for spelling in "skip/", "./skip", box.ws / "a/skip":
        assert b"skip" not in session.pack("a", exclude=[spelling])
    box.host("ln -s skip a/other")
    assert b"skip/x" not in session.pack("a", exclude=["other/x"])
    for archive in [b""] * 8 + [b"no archive" * 100]:
        with pytest.raises(stile.Invalid) as refusal:
            session.unpack(archive)
        assert "Stop" not in str(refusal.value)


def test_a_repository_goes_out_whole(box, session):
    box.host("git init -q; echo 1 >f; git add f; git commit -qm one; git gc -q")
    session.exec(["git", "commit", "-q", "--allow-empty", "-m", "two"])
    (box.top / "all.tar").write_bytes(session.pack())
    box.host("mkdir ../out; tar -xf ../all.tar -C ../out; mv .git ../away")
    assert box.host("cd ../out; git fsck --no-dangling; git log --format=%s; git status -s") == "two\none\n"


def test_a_repository_comes_in_without_its_hooks(box, session):
    box.host("""git init -q ../r; cd ../r; echo 1 >f; git add f; git commit -qm one
             install /bin/true .git/hooks/pre-commit; tar -cf ../all.tar .""")
    for path in "sub", ".":
        session.unpack((box.top / "all.tar").read_bytes(), path)
        assert box.host(f"git -C {path} log --format=%s") == "one\n"
        assert not (box.ws / path / ".git/hooks/pre-commit").exists()


def test_missing_data_does_not_empty_a_file(box, session):
    session.write("f", "kept")
    with pytest.raises(TypeError):
        session.write("f", None)
    os.link(box.ws / "f", box.ws / "g")
    with pytest.raises(stile.Invalid):
        session.write("f", "")
    assert session.read("f") == b"kept"


def test_an_archive_cannot_write_outside(box, session):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(box.top)
        for member in link, tarfile.TarInfo("link/escaped"), tarfile.TarInfo("../escaped"):
            tar.addfile(member)
    with pytest.raises(stile.Invalid):
        session.unpack(archive.getvalue())
    assert not (box.top / "escaped").exists()


def test_changes_undo_and_redo(box, session):
    session.write("f", "one\n")
    session.exec(["sh", "-c", "echo two >f"])
    newest, oldest = session.changes(diff=True)
    assert "+two" in newest["diff"] and oldest["changes"] == [{"path": "f", "change": "created", "kept": True}]
    session.undo()
    assert session.read("f") == b"one\n"
    session.redo()
    (box.ws / "f").write_text("the user's")
    with pytest.raises(stile.Invalid) as raised:
        session.undo(newest["id"])
    assert raised.value.result.fields["conflicts"] == ["f"] and session.read("f") == b"the user's"
    with pytest.raises(stile.NotFound):
        session.undo(99)
    with stile.Session(box.ws, stage=True) as staged, pytest.raises(stile.Invalid):
        staged.undo(force=True)


def test_the_policy_judges_each_operation_and_the_trail_has_it(box):
    rules = [{"decision": "deny", "prefix": "cat"}]
    with stile.Session(box.ws, "safe", hide=["kept"], rules=rules) as session:
        (box.ws / "kept").write_text("fake")
        for refused in (lambda: session.write("f", "x"), lambda: session.exec(["touch", "f"]), session.undo,
                        lambda: session.unpack(bytes(1024)), lambda: session.read("kept"),
                        lambda: session.exec(["cat"], env={"TZ": "unrecorded"})):
            with pytest.raises(stile.Denied):
                refused()
    trail = box.stile("log", "--json").stdout
    assert all(f'"{name}"' in trail for name in ("write", "exec", "undo", "unpack", "read"))
    assert "unrecorded" not in trail and sorted(os.listdir(box.ws)) == ["kept"]


def test_variables_cannot_borrow_what_a_command_is_allowed(box):
    with stile.Session(box.ws, revoke=["shell:complex"]) as session:
        assert session.exec(["ls"]).exit_code == 0
        with pytest.raises(stile.Denied):
            session.exec(["ls"], env={"LD_PRELOAD": "./x.so"})


def test_a_model_cannot_reach_an_operation(box, session):
    assert session.call("exec", argv=["true"]).status == "invalid"
    assert not {"exec", "read", "write", "undo"} & {tool["name"] for tool in session.tools()}
    with Mcp(box, "--auto") as mcp:
        refused = mcp.request("stile/operate", {"name": "exec", "arguments": {"argv": ["touch", "f"]}})
    assert refused["error"]["code"] == -32601
    assert not (box.ws / "f").exists()


@pytest.mark.parametrize("answer, allowed", [(True, True), (stile.Answer.ONCE, True), (stile.Answer.DENY, False),
                                             ("no", False)])
def test_only_a_yes_allows(box, answer, allowed):
    asked = []
    with stile.Session(box.ws, "ask", approve=lambda question: asked.append(question) or answer) as session:
        status = session.start(["touch", "f"], env={"TZ": "shown"}).wait().status
    assert (status == "ok") == allowed == (box.ws / "f").exists()
    assert "touch f" in asked[0].subject and "TZ=shown" in asked[0].detail


def test_threads_share_a_session(session):
    with ThreadPoolExecutor(8) as pool:
        inputs = [BYTES[n:n + 1_100_000] for n in range(16)]
        assert list(pool.map(lambda data: session.exec(["cat"], input=data).stdout, inputs)) == inputs


def test_a_session_that_fails_says_why(box):
    with pytest.raises(stile.SandboxFailed, match="memroy"):
        stile.Session(box.ws, memroy="1G")
    before = set(children(os.getpid()))
    with stile.Session(box.ws) as session:
        process = session.start(["sh", "-c", "echo up; sleep 600"])
        next(iter(process))
        (keeper,) = set(children(os.getpid())) - before
        os.kill(keeper, signal.SIGKILL)
        for use in process.wait, lambda: session.read("f"):
            with pytest.raises(stile.SandboxFailed):
                use()
    box.out("true")  # which clears away what the keeper could not


def test_a_stile_in_the_workspace_is_not_started(box, monkeypatch):
    box.host("mkdir bin; printf '#!/bin/sh\\ntouch ran' >bin/stile; chmod +x bin/stile")
    monkeypatch.delenv("STILE_PROGRAM")
    monkeypatch.setenv("PATH", f"{box.ws}/bin:bin:{os.path.dirname(STILE)}")
    monkeypatch.setattr(stile.keeper, "PACKAGE", box.top / "stile")
    assert stile.keeper.find_program(box.ws) == STILE


def test_asyncio(box):
    async def approve(_):
        return stile.Answer.SESSION

    async def work():
        async with stile.AsyncSession(box.ws, "ask", approve=approve) as session:
            await session.write("f", BYTES)
            assert await asyncio.gather(session.read("f"), session.read("f")) == [BYTES] * 2
            task = asyncio.create_task(session.exec(["flock", "f", "sh", "-c", "touch up; sleep 600"]))
            await asyncio.to_thread(eventually, (box.ws / "up").exists)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() and (await session.exec(["flock", "-n", "f", "true"])).exit_code == 0
            process = session.start(["sleep", "600"])
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(anext(aiter(process)), 0.05)
            assert (await process.wait()).status == "cancelled"
            assert [chunk async for chunk in session.start(["echo", "a"])] == [("stdout", b"a\n")]

    asyncio.run(work())


def test_operations_take_a_path_beneath_mount_at(box):
    box.host("mkdir sub")
    with stile.Session(box.ws, mount_at="/workspace") as session:
        assert session.exec(["sh", "-c", "pwd; echo 1 >/workspace/f"], cwd="sub").stdout == b"/workspace/sub\n"
        assert session.read("/workspace/f") == b"1\n" and session.write("/workspace/g", "").changed == ["g"]


def test_what_reads_needs_the_capability(box):
    (box.ws / "f").write_text("fake")
    with stile.Session(box.ws, revoke=["filesystem:read"]) as session:
        for refused in lambda: session.read("f"), session.pack, session.changes:
            with pytest.raises(stile.Denied):
                refused()


def test_the_history_gives_no_more_than_the_policy(box, session):
    session.write("sub/a", "1")
    session.write("sub/b", "1")
    session.write("kept", "fake")
    with stile.Session(box.ws, hide=["kept"]) as narrow:
        assert "fake" not in narrow.changes(diff=True)[0]["diff"]
    for policy in {"protect": ["kept"]}, {"protect": ["ke*"]}, {"writable": ["sub"]}:
        with stile.Session(box.ws, **policy) as narrow, pytest.raises(stile.Denied):
            narrow.undo()
    with stile.Session(box.ws, writable=["sub"]) as narrow:
        narrow.undo(2)
    assert (box.ws / "kept").exists() and not (box.ws / "sub/b").exists()


def test_a_program_is_not_judged_as_a_variable(box):
    box.host("mkdir TZ=; printf '#!/bin/sh\\ntouch ran' >TZ=/x; chmod +x TZ=/x")
    with stile.Session(box.ws, revoke=["shell:complex"]) as session, pytest.raises(stile.Error):
        session.exec(["TZ=/x", "touch", "f"], env={"TZ": "UTC"})


def test_a_forked_child_leaves_a_scratch_session_alone(box, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(box.top))
    with ScratchSession() as session:
        session.write("f", "1")
        if not (child := os.fork()):
            try:
                session.close()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert session.read("f") == b"1"


def test_undo_takes_back_a_call_that_met_a_protected_name(box, session):
    session.exec(["sh", "-c", "mkdir new; touch new/f f .envrc"])
    session.undo()
    assert not any((box.ws / name).exists() for name in ("f", "new/f", ".envrc"))


def test_a_tree_keeps_its_pipes_and_a_backslash_in_its_path(box, session):
    session.exec(["sh", "-c", "mkdir d; mkfifo d/pipe; echo x >d/file"])
    session.unpack(session.pack("d"), "x\\ty")
    assert (box.ws / "x\\ty/pipe").is_fifo() and (box.ws / "x\\ty/file").read_text() == "x\n"


@pytest.mark.parametrize("length", [1536, 1736])
def test_an_archive_that_is_cut_off_is_refused(box, session, length):
    session.write("m/a", b"1" * 512)
    session.write("m/b", b"2" * 512)
    with pytest.raises(stile.Invalid, match="cut off"):
        session.unpack(session.pack("m")[:length], "n")
    assert not (box.ws / "n").exists()


def test_a_started_command_leaves_the_users_files_alone(box, session):
    with session.start(["sh", "-c", "touch ready; until [ -e go ]; do sleep .01; done"]) as process:
        eventually((box.ws / "ready").exists, "the command to run")
        (box.ws / ".envrc").write_text("mine")
        (box.ws / "go").touch()
        assert process.wait().notes == []
    session.undo()
    assert sorted(path.name for path in box.ws.iterdir()) == [".envrc", "go"]


def test_bytes_are_no_argument(session):
    with pytest.raises(TypeError, match="must be text"):
        session.exec(["echo", b"x"])


def test_variables_are_a_mapping(session):
    with pytest.raises(TypeError, match="env must map"):
        session.exec(["true"], env="A")


def test_a_call_that_its_session_ends_under_keeps_its_output(session):
    process = session.start(["sh", "-c", "echo said; sleep 600"])
    eventually(lambda: not process._inbox.empty())
    session.close()
    with pytest.raises(stile.SandboxFailed) as raised:
        process.wait()
    assert raised.value.result.stdout == b"said\n"


def test_unpack_takes_dots_after_a_link_as_the_kernel_does(box, session):
    session.exec(["sh", "-c", "mkdir -p d far/deep into; echo x >d/file; ln -s far/deep link"])
    session.unpack(session.pack("d"), "link/../into")
    assert (box.ws / "far/into/file").exists() and not (box.ws / "into/file").exists()


def test_pack_leaves_out_what_is_hidden(box):
    box.host("mkdir -p d/keys; echo fake | tee d/.env d/keys/a d/kept; ln -s /workspace/d link")
    with stile.Session(box.ws, hide=["d/.env", "d/keys"], mount_at="/workspace") as session:
        for path in "d", "link":
            assert tarfile.open(fileobj=io.BytesIO(session.pack(path))).getnames() == [".", "./kept"]


def test_a_workspace_is_restored_from_its_own_archive(box):
    box.host("git init -q; echo one | tee a .envrc; git add .; git commit -qm first")
    with stile.Session(box.ws) as session:
        archive = session.pack()
        box.host("echo two >a")
        assert session.unpack(archive).notes == []
        assert box.host("git status -s; cat a") == "one\n"
        box.host("echo two >a; git commit -qam second")
        session.unpack(archive, capabilities=["git:write"])
    assert box.host("git status -s; git log --format=%s; git fsck --no-dangling 2>&1") == "first\n"


def test_unpack_fills_a_read_only_folder(box, session):
    box.host("mkdir -p 'd/a \tb/é'; echo x >'d/a \tb/é/f'; chmod -R a-w d")
    session.unpack(session.pack("d"), "e")
    assert box.host("cat e/*/*/f; find e -perm /222; chmod -R u+w d e") == "x\n"


def test_an_archive_that_is_cut_off_after_a_block_of_zeros_is_refused(box, session):
    session.write("d/a", b"x" * 512 + bytes(512))
    with pytest.raises(stile.Invalid):
        session.unpack(session.pack("d")[:4 * 512], "e")
    with pytest.raises(TypeError, match="name"):
        session.unpack("a.tar")


def test_undo_and_redo_list_what_they_change(session):
    session.write("x", "1")
    assert session.undo().changed == session.redo().changed == ["x"]


def test_all_who_wait_for_a_process_get_its_result(box, session):
    process = session.start(["sh", "-c", "until [ -e go ]; do sleep .01; done; exit 3"])
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(process.wait) for _ in range(3)]
        (box.ws / "go").touch()
        assert [wait.result(PATIENCE).exit_code for wait in waits] == [3] * 3

    async def work():
        async with stile.AsyncSession(box.ws) as other:
            started = other.start(["sh", "-c", "exit 4"])
            return await asyncio.wait_for(asyncio.gather(started.wait(), started.wait()), PATIENCE)

    assert [result.exit_code for result in asyncio.run(work())] == [4, 4]


@contextlib.contextmanager
def signalled_once_up(box, session, handler, delay=0):
    """The handler runs in this thread, once that waits for a command which has made the file "up"."""
    def send(thread):
        eventually(lambda: (box.ws / "up").exists() and session._keeper._turn)
        (box.ws / "up").unlink()
        time.sleep(delay)
        signal.pthread_kill(thread, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, lambda *_: handler())
    with ThreadPoolExecutor() as pool:
        pool.submit(send, threading.get_ident())
        yield
    signal.signal(signal.SIGUSR1, before)


def test_a_session_survives_an_interrupt_in_the_middle_of_output(box, session):
    def interrupt():
        raise KeyboardInterrupt

    for step in range(20):
        with signalled_once_up(box, session, interrupt, step / 1000), pytest.raises(KeyboardInterrupt):
            session.exec(["sh", "-c", "touch up; while echo more; do sleep 0; done"])
        assert session.exec(["seq", "3"]).stdout == b"1\n2\n3\n"


def test_a_signal_handler_can_close_the_session_that_its_thread_waits_for(box, session):
    with signalled_once_up(box, session, session.close), pytest.raises(stile.Error):
        session.exec(["sh", "-c", "touch up; sleep 600"])


@pytest.mark.parametrize("ending", ["kill", "close"])
def test_a_signal_handler_can_kill_or_close_while_its_thread_sends(session, monkeypatch, ending):
    sleeper = session.start(["sleep", "600"])
    handler, encode = sleeper.kill if ending == "kill" else session.close, base64.b64encode
    monkeypatch.setattr(base64, "b64encode", lambda data: handler() or encode(data))
    with contextlib.suppress(stile.Error):
        session.write("a", "1")
    with contextlib.suppress(stile.SandboxFailed):
        assert sleeper.wait().status == "cancelled"
