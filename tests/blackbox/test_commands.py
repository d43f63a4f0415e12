"""`stile call`, `stile tools` and `stile setup`."""
import fcntl
import json
import os
import select
import signal
import subprocess
import termios
import tomllib

import pytest

from harness import PATIENCE, STILE, eventually
from mcp_client import Mcp


def test_call_exits_with_0_only_for_ok(box):
    (box.ws / "a").write_text("content\n")
    for tool, arguments, status in [
            ("read_file", {"path": "a"}, "ok"), ("terminal", {"command": "exit 3"}, "ok"),
            ("read_file", {"path": "b"}, "not_found"), ("delete_file", {"path": "a"}, "denied"),
            ("read_file", {"path": "a", "approved": True}, "invalid")]:
        done = box.stile("call", tool, json.dumps(arguments))
        assert (json.loads(done.stdout)["status"], done.returncode) == (status, int(status != "ok"))


def test_call_reads_standard_input_and_takes_flags_anywhere(box):
    done = box.stile("call", "write_file", "-", "--auto", input='\ufeff{\r\n"path": "a",\r\n"content": "é"}\r\n')
    assert done.returncode == 0 and (box.ws / "a").read_text() == "é"


@pytest.mark.parametrize("text, why", [
    ("", "not valid JSON"), ('{"command": ', "line 1"), ('["ls"]', "object"), ('{"command": "a\\u0000"}', "\\u0000"),
    ('{"command": "ls", "command": "id"}', "duplicate"), ("[" * 5000, "depth"), (" " * (17 << 20), "16 MiB")],
    ids=range(7))
def test_call_says_what_is_wrong_with_its_json(box, text, why):
    done = box.stile("call", "terminal", "-", input=text)
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"]) == (1, "invalid") and why in result["reason"]


def test_a_signal_cancels_a_call_and_its_result_is_still_printed(box):
    process = box.start("call", "--auto", "terminal", '{"command": "echo begun; touch up; sleep 600"}')
    eventually((box.ws / "up").exists)
    process.terminate()
    result = json.loads(process.communicate(timeout=PATIENCE)[0])
    assert (process.returncode, result["status"], result["stdout"]) == (143, "cancelled", "begun\n")


@pytest.mark.parametrize("typed, status", [(b"y\n", "ok"), (b"\n", "denied"), (b"\x03", "cancelled")])
def test_call_asks_on_the_terminal(box, typed, status):
    def take_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)

    keyboard, terminal = os.openpty()
    process = box.start("call", "--ask", "terminal", '{"command": "touch made"}', preexec_fn=take_terminal)
    shown = b""
    while b"Allow?" not in shown:
        assert select.select([keyboard], [], [], PATIENCE)[0]
        shown += os.read(keyboard, 1000)
    os.write(keyboard, typed)
    assert json.loads(process.communicate(timeout=PATIENCE)[0])["status"] == status
    assert (box.ws / "made").exists() == (status == "ok")
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("words, why", [
    (("call", "terminal"), "a tool and its arguments"), (("tools", "--format", "xml"), "anthropic"),
    (("tools", "openai"), "flags only"), (("setup",), "vscode"), (("setup", "emacs"), "emacs"),
    (("setup", "codex", "--atuo"), "--atuo")])
def test_misuse(box, words, why):
    done = box.stile(*words)
    assert (done.returncode, done.stdout) == (125, "") and why in done.stderr


@pytest.mark.parametrize("flags", [(), ("--web",), ("--surface", "research")])
def test_every_format_holds_the_tools_that_the_server_lists(box, flags):
    def tools(*more):
        return json.loads(box.stile("tools", *flags, *more).stdout)

    with Mcp(box, *flags) as mcp:
        listed = mcp.tools()
    assert tools() == tools("--format", "mcp") == listed
    assert ("fetch_url" in [tool["name"] for tool in listed]) == bool(flags)
    common = [({"name": tool["name"], "description": tool["description"]}, tool["inputSchema"]) for tool in listed]
    assert tools("--format", "anthropic") == [{**fields, "input_schema": schema} for fields, schema in common]
    assert tools("--format", "openai") == [
        {"type": "function", "function": {**fields, "parameters": schema}} for fields, schema in common]


@pytest.mark.parametrize("client, parse, key, switch", [
    ("claude-code", json.loads, "mcpServers", '--tools ""'), ("codex", tomllib.loads, "mcp_servers", "shell_tool"),
    ("gemini", json.loads, "mcpServers", '"core": []'), ("cursor", json.loads, "mcpServers", "Shell(*)"),
    ("vscode", json.loads, "servers", "stile/*")])
def test_the_printed_settings_start_a_server_with_the_same_flags(box, client, parse, key, switch):
    value = 'a "b" \\ é\n\x7f'
    done = box.stile("setup", client, "--auto", "--env", f"ODD={value}")
    server = parse(done.stdout)[key]["stile"]
    assert done.returncode == 0 and switch in done.stderr and "can only read" not in done.stderr
    assert (server["command"], server["args"][0]) == (STILE, "mcp")
    with Mcp(box, *(word.replace("${workspaceFolder}", str(box.ws)) for word in server["args"][1:])) as mcp:
        assert mcp.whole("terminal", command='printf %s "$ODD" >made; echo hi') == {
            "content": [{"type": "text", "text": "hi\n"}]}
    assert (box.ws / "made").read_text() == value


def test_setup_keeps_a_named_workspace_and_warns_of_the_safe_mode(box):
    (box.ws / "cursor").mkdir()
    for words in ("cursor", "-C", "cursor"), ("-C", "cursor", "cursor"):
        done = box.stile("setup", *words)
        assert json.loads(done.stdout)["mcpServers"]["stile"]["args"] == ["mcp", "--compact", "-C", "cursor"]
        assert "stile setup cursor --auto" in done.stderr


def test_setup_reports_settings_that_it_could_not_print(box):
    with open("/dev/full", "w") as full:
        assert box.start("setup", "codex", stdout=full, stderr=subprocess.DEVNULL).wait(PATIENCE) == 125


def test_only_a_failure_that_git_may_explain_gets_its_note(box):
    box.host("git init -q; printf 'git commit --allow-empty -m x\\n' >release.sh")

    def noted(script):
        return any("git:write" in note for note in box.run(script, "--auto", "--revoke", "git:write")["notes"])

    assert noted("sh release.sh") and not noted("sh release.sh || exit 2")
    assert not noted("nosuch") and not noted("touch ../x") and not noted("./release.sh")
