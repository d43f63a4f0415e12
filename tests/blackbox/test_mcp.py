"""`stile mcp` on the wire: revisions, bad messages, concurrency, cancellation and the end."""
import fcntl
import json
import os
import select
import signal
import subprocess

import pytest

from harness import PATIENCE, eventually
from mcp_client import LEGACY, META, MODERN, Mcp
from processes import children

both_eras = pytest.mark.parametrize("version", [LEGACY, MODERN])
# The lock is free again only when the command and its stubborn child are both dead.
HOLD = "exec 9>held; flock 9; (trap '' TERM; setsid sleep 600) & touch up; sleep 600"


def hold(box, mcp):
    number = mcp.start("terminal", command=HOLD)
    eventually((box.ws / "up").exists)
    assert is_held(box)
    return number


def is_held(box):
    with open(box.ws / "held") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def line(number, method, params=None):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params or {}}).encode()


@pytest.mark.parametrize("asked, given", [
    *((version, version) for version in ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")),
    ("1999-01-01", LEGACY)])
def test_handshake(box, asked, given):
    (box.ws / "a").write_text("content\n")
    with Mcp(box, version=asked) as mcp:
        assert mcp.greeting["protocolVersion"] == given
        assert mcp.greeting["serverInfo"]["name"] == "stile" and mcp.greeting["capabilities"] == {"tools": {}}
        assert mcp.request("ping")["result"] == {}
        assert "content" in mcp.call("read_file", path="a")["text"]


def test_stateless_revision(box):
    with Mcp(box, version=MODERN) as mcp:
        found, listed = mcp.request("server/discover")["result"], mcp.request("tools/list")["result"]
        called = mcp.request("tools/call", {"name": "terminal", "arguments": {"command": "true"}})["result"]
        assert {MODERN, LEGACY} <= set(found["supportedVersions"])
        for result in found, listed, called:
            assert result["resultType"] == "complete" and result["_meta"][META + "serverInfo"]["name"] == "stile"
        for result in found, listed:
            assert (result["ttlMs"], result["cacheScope"]) == (0, "private")
        assert mcp.request("ping")["error"]["code"] == -32601
        error = mcp.request("tools/list", {"_meta": {META + "protocolVersion": "2099-01-01"}})["error"]
        assert error["code"] == -32022
        assert error["data"] == {"supported": found["supportedVersions"], "requested": "2099-01-01"}
        assert mcp.request("tools/list", {"_meta": {META + "clientCapabilities": None}})["error"]["code"] == -32602
        mcp.send_bytes(b"nonsense\n")
        assert "id" not in mcp.receive()


def test_a_request_needs_one_era_and_both_can_share_a_process(box):
    with Mcp(box, version=None) as mcp:
        assert "initialize first" in mcp.request("tools/list")["error"]["message"]
        mcp.request("initialize", {"protocolVersion": LEGACY})
        assert "resultType" not in mcp.request("tools/list", {"_meta": {"progressToken": 1}})["result"]
        mcp.version = MODERN
        assert "resultType" in mcp.request("tools/list")["result"]


def test_a_probe_starts_no_process_and_records_nothing(box):
    with Mcp(box, "--auto", version=MODERN) as mcp:
        mcp.request("server/discover")
        assert children(mcp.process.pid) == {}
    assert box.stile("log", "--json").stdout.strip() in ("", "[]")
    assert list(box.ws.iterdir()) == []


@pytest.mark.parametrize("flags", [("-C", "absent"), ("--policy", "absent"), ("absent",)])
def test_a_bad_start_is_an_error_on_standard_error(box, flags):
    done = box.stile("mcp", *flags)
    assert (done.returncode, done.stdout) == (125, "") and "absent" in done.stderr


def late_id(params):
    """The official clients put the id last."""
    return b'{"method":"tools/call","params":' + params + b',"jsonrpc":"2.0", "id" : 7}'


BAD = {
    "not JSON": (b"hello", -32700, None),
    "cut short": (b'{"jsonrpc":"2.0","id":7,"method":', -32700, None),
    "not UTF-8": (late_id(b'{"name":"\xff"}'), -32700, 7),
    "NUL": (late_id(b'{"name":"a\\u0000"}'), -32700, 7),
    "half a character": (late_id(b'{"id":8,"name":"\\"}\\ud800"}'), -32700, 7),
    "repeated key": (late_id(b'{"name":"a","name":"b"}'), -32700, 7),
    "two ids": (b'{"jsonrpc":"2.0","id":7,"id":8,"method":"ping"}', -32700, None),
    "too large": (late_id(b'"' + b"x" * (17 << 20) + b'"'), -32600, 7),
    "too deep": (late_id(b"[" * 5000 + b"]" * 5000), -32600, 7),
    "too many values": (late_id(b"[" + b"0," * 70000 + b"0]"), -32600, 7),
    "not an object": (b"7", -32600, None),
    "batch": (b"[" + line(7, "ping") + b"]", -32600, None),
    "no version": (b'{"id":7,"method":"ping"}', -32600, 7),
    "no method": (b'{"jsonrpc":"2.0","id":7}', -32600, 7),
    "null id": (line(None, "ping"), -32600, None),
    "unknown method": (line("s", "resources/list"), -32601, "s"),
    "params": (line(7, "tools/call", [1]), -32602, 7),
    "no name": (line(7, "tools/call"), -32602, 7),
    "arguments": (line(7, "tools/call", {"name": "terminal", "arguments": "ls"}), -32602, 7),
    "unknown tool": (line(7, "tools/call", {"name": "format_disk"}), -32602, 7),
    "cursor": (line(7, "tools/list", {"cursor": "x"}), -32602, 7),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_message_gets_an_error_and_the_server_lives_on(box, name):
    text, code, number = BAD[name]
    with Mcp(box) as mcp:
        mcp.send_bytes(text + b"\n")
        response = mcp.receive()
        assert (response["error"]["code"], response.get("id", "none")) == (code, number or "none")
        assert mcp.request("ping")["result"] == {} and not mcp.responses


def test_what_needs_no_answer_gets_none(box):
    with Mcp(box) as mcp:
        mcp.send_bytes(b"\n \r\n")
        mcp.send({"method": "notifications/unheard-of"})
        mcp.send({"method": "tools/call", "params": {"name": "terminal", "arguments": {"command": "true"}}})
        mcp.send({"id": "stray", "result": {}})
        mcp.send({"method": "notifications/cancelled"})
        mcp.cancel(99)
        for byte in line(0, "ping") + b"\r\n":
            mcp.send_bytes(bytes([byte]))
        assert mcp.receive() == {"jsonrpc": "2.0", "id": 0, "result": {}}


def test_batches_in_the_revision_that_has_them(box):
    call = {"name": "terminal", "arguments": {"command": "echo hi"}}
    notice = b'{"jsonrpc":"2.0","method":"notifications/initialized"}'
    with Mcp(box, version="2025-03-26") as mcp:
        mcp.send_bytes(b"[%s]\n[%s,%s,%s,7]\n" % (notice, line("a", "tools/call", call), notice, line("b", "ping")))
        responses = {response["id"]: response for response in mcp.receive()}
        assert set(responses) == {"a", "b", None} and "hi" in responses["a"]["result"]["content"][0]["text"]
        mcp.send_bytes(b"[]\n")
        assert mcp.receive()["error"]["code"] == -32600


def test_a_tool_off_the_surface_is_neither_listed_nor_called(box):
    with Mcp(box, "--auto", "--surface", "research") as mcp:
        assert "terminal" not in [tool["name"] for tool in mcp.tools()]
        response = mcp.request("tools/call", {"name": "terminal", "arguments": {"command": "touch marker"}})
        assert response["error"]["code"] == -32602 and "terminal" in response["error"]["message"]
    assert not (box.ws / "marker").exists()


def test_both_forms_of_a_result_are_whole_and_neither_repeats_long_output(box):
    def call(**arguments):
        return mcp.request("tools/call", {"name": "terminal", "arguments": arguments})["result"]

    with Mcp(box) as mcp:
        result = call(command="seq -f out%g. 300; seq -f err%g. 300 >&2; exit 3")
        assert not result["isError"] and result["structuredContent"]["exit_code"] == 3
        for form in json.dumps(result["content"]), json.dumps(result["structuredContent"]):
            assert form.count("out150.") == form.count("err150.") == 1
        result = call(command="true", approved=True)
        assert result["isError"] and result["structuredContent"]["status"] == "invalid"
        assert "approved" in result["content"][0]["text"]


def test_a_large_message_arrives_whole(box):
    content = "é\"\\\n" * (1 << 19)
    with Mcp(box, "--auto") as mcp:
        assert mcp.call("write_file", path="big", content=content)["status"] == "ok"
    assert (box.ws / "big").read_text() == content


@both_eras
def test_calls_run_side_by_side(box, version):
    meet = "touch /tmp/at{0}; until set -- /tmp/at*; [ $# = 8 ]; do sleep 0.01; done; echo {0}"
    with Mcp(box, "--auto", version=version) as mcp:
        numbers = [mcp.start("terminal", command=meet.format(i)) for i in range(8)]
        assert [mcp.result(number)["stdout"] for number in numbers] == [f"{i}\n" for i in range(8)]


def test_a_flood_is_queued_on_a_bounded_number_of_threads(box):
    for i in range(300):
        (box.ws / str(i)).write_text(f"file {i}.")
    with Mcp(box) as mcp:
        numbers = [mcp.start("read_file", path=str(i)) for i in range(300)]
        assert all(f"file {i}." in mcp.result(number)["text"] for i, number in enumerate(numbers))
        assert len(os.listdir(f"/proc/{mcp.process.pid}/task")) < 80


@both_eras
def test_cancelling_kills_the_tree_and_gets_no_response(box, version):
    with Mcp(box, "--auto", version=version) as mcp:
        number = hold(box, mcp)
        mcp.cancel(number)
        eventually(lambda: not is_held(box))
        assert mcp.out("echo alive") == "alive\n"
        assert not mcp.responses and mcp.process.communicate(timeout=PATIENCE)[0] == b""


def test_an_id_in_use_is_refused(box):
    with Mcp(box, "--auto") as mcp:
        number = hold(box, mcp)
        mcp.send_bytes(line(number, "tools/call", {"name": "terminal", "arguments": {"command": "touch b"}}) + b"\n")
        assert mcp.receive()["error"]["code"] == -32600
        mcp.cancel(number)
    assert not (box.ws / "b").exists()


@both_eras
def test_progress_rises_until_the_response(box, version):
    with Mcp(box, version=version) as mcp:
        number = mcp.post("tools/call", {"name": "terminal", "_meta": {"progressToken": "t"},
                                         "arguments": {"command": "until [ -e go ]; do sleep 0.01; done"}})
        first, second = mcp.step()["params"], mcp.step()["params"]
        assert first["progressToken"] == "t" and 0 < first["progress"] < second["progress"]
        (box.ws / "go").touch()
        assert not mcp.response(number)["result"]["isError"]
        assert mcp.process.communicate(timeout=PATIENCE)[0] == b""


@pytest.mark.parametrize("how, status", [
    ("input", 0), ("output", 0), (signal.SIGTERM, 143), (signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_end_of_the_server_is_the_end_of_its_calls(box, how, status):
    with Mcp(box, "--auto", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as mcp:
        hold(box, mcp)
        if how == "input":
            mcp.close()
        elif how == "output":
            mcp.process.stdout.close()
        else:
            mcp.process.send_signal(how)
        assert mcp.process.wait(PATIENCE) == status
        assert how == signal.SIGKILL or not is_held(box)
        eventually(lambda: not is_held(box))
    box.out("true")  # which clears away what a killed server could not


def test_a_client_that_stops_reading_cannot_hold_off_sigterm(box):
    with Mcp(box) as mcp:
        fcntl.fcntl(mcp.process.stdout, fcntl.F_SETPIPE_SZ, 4096)
        mcp.start("terminal", command="seq 100000")
        assert select.select([mcp.process.stdout], [], [], PATIENCE)[0]
        mcp.process.terminate()
        assert mcp.process.wait(PATIENCE) == 143


def test_requests_from_a_file_are_answered_to_the_last(box):
    requests = box.top / "requests"
    requests.write_bytes(line(1, "initialize", {"protocolVersion": LEGACY}) + b"\n" +
                         line(2, "tools/call", {"name": "read_file", "arguments": {"path": "absent"}}))
    with open(requests) as file:
        done = box.stile("mcp", stdin=file)
    assert done.returncode == 0 and [json.loads(text)["id"] for text in done.stdout.splitlines()] == [1, 2]


def test_an_output_that_fails_is_reported(box):
    with open("/dev/full", "w") as full:
        server = box.start("mcp", stdin=subprocess.PIPE, stdout=full)
        errors = server.communicate(line(1, "ping").decode() + "\n", PATIENCE)[1]
    assert server.returncode == 125 and "No space left" in errors


@pytest.mark.parametrize("flags, offline", [((), True), (("--allow-host", "a.test"), False)])
def test_the_instructions_say_when_there_is_no_network(box, flags, offline):
    with Mcp(box, "--auto", *flags) as mcp:
        assert ("no network" in mcp.greeting["instructions"]) == offline


@both_eras
def test_compact_results_hold_only_what_a_model_needs(box, version):
    with Mcp(box, "--compact", version=version) as mcp:
        def shown(command):
            result = mcp.whole("terminal", command=command)
            assert "structuredContent" not in result
            return result["content"][0]["text"]
        assert (shown("echo hi"), shown("true")) == ("hi\n", "[exit code 0]")
        assert shown("echo '[exit code 0]'; false") == "[exit code 0]\n[exit code 1]"
        assert mcp.whole("read_file", path="absent")["isError"] is True
        assert not any("outputSchema" in tool for tool in mcp.tools())
