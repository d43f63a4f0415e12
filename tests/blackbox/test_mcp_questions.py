"""Confirmation by elicitation: bound to one call, and usable once."""
import pytest

from mcp_client import LEGACY, MODERN, NO, YES, YES_FOR_SESSION, Mcp

both_eras = pytest.mark.parametrize("version", [LEGACY, MODERN])
APPEND = {"name": "terminal", "arguments": {"command": "echo x >>count"}}


def runs(box):
    path = box.ws / "count"
    return len(path.read_text().split()) if path.exists() else 0


def append(mcp):
    return mcp.call(APPEND["name"], APPEND["arguments"])


def park(mcp, call=APPEND):
    """The parameters of a retry that says yes."""
    asked = mcp.request("tools/call", call)["result"]
    assert asked["resultType"] == "input_required"
    return {**call, "requestState": asked["requestState"], "inputResponses": dict.fromkeys(asked["inputRequests"], YES)}


@both_eras
@pytest.mark.parametrize("answer, questions", [(YES, 2), (YES_FOR_SESSION, 1)])
def test_yes_runs_the_call_once(box, version, answer, questions):
    with Mcp(box, "--ask", version=version, answer=answer) as mcp:
        assert append(mcp)["status"] == append(mcp)["status"] == "ok"
        assert runs(box) == 2 and len(mcp.questions) == questions and "echo x >>count" in mcp.questions[0]


@both_eras
@pytest.mark.parametrize("answer", [
    NO, {"action": "cancel"}, {"action": "accept", "content": {"ok": "true"}},
    {"action": "accept", "content": {"ok": False, "remember": True}}, {"action": "decline", "content": {"ok": True}}])
def test_anything_but_a_clear_yes_is_a_no(box, version, answer):
    with Mcp(box, "--ask", version=version, answer=answer) as mcp:
        assert append(mcp)["status"] == "denied" and runs(box) == 0


@both_eras
def test_a_client_that_cannot_ask_gets_the_reason(box, version):
    with Mcp(box, "--ask", version=version) as mcp:
        result = append(mcp)
        assert result["status"] == "denied" and "--auto" in result["text"] and runs(box) == 0


def test_a_client_that_can_only_open_links_cannot_ask(box):
    with Mcp(box, "--ask", version=MODERN) as mcp:
        mcp.capabilities = {"elicitation": {"url": {}}}
        assert append(mcp)["status"] == "denied"


@pytest.mark.parametrize("reply", [
    '"error":{"code":-32603,"message":"no display"}', '"result":{"action":"accept","content":{"ok":true,"ok":true}}'])
def test_a_failed_or_unreadable_answer_denies(box, reply):
    with Mcp(box, "--ask", answer=lambda _: None) as mcp:
        number = mcp.start(APPEND["name"], APPEND["arguments"])
        mcp.send_bytes(b'{"jsonrpc":"2.0","id":"%s",%s}\n' % (mcp.step()["id"].encode(), reply.encode()))
        assert mcp.result(number)["status"] == "denied" and runs(box) == 0


def test_each_answer_goes_to_its_own_call_and_others_run_meanwhile(box):
    with Mcp(box, "--ask", answer=lambda _: None) as mcp:
        first, question = mcp.start("terminal", command="touch first"), mcp.step()
        second, other = mcp.start("terminal", command="touch second"), mcp.step()
        assert mcp.out("ls") == ""
        mcp.send({"id": other["id"], "result": YES})
        mcp.send({"id": other["id"], "result": YES})
        assert mcp.result(second)["status"] == "ok"
        mcp.send({"id": question["id"], "result": NO})
        assert mcp.result(first)["status"] == "denied" and mcp.out("ls") == "second\n"


def test_cancelling_withdraws_the_question(box):
    with Mcp(box, "--ask", answer=lambda _: None) as mcp:
        number, question = mcp.start(APPEND["name"], APPEND["arguments"]), mcp.step()
        mcp.cancel(number)
        mcp.send({"id": question["id"], "result": YES})
        assert mcp.step() == {"jsonrpc": "2.0", "method": "notifications/cancelled",
                              "params": {"requestId": question["id"]}}
    assert runs(box) == 0


def test_calls_past_the_running_limit_wait_and_can_be_cancelled(box):
    with Mcp(box, "--ask", answer=lambda _: None) as mcp:
        for i in range(64):
            mcp.start("terminal", command=f"touch {i}")
        questions = [mcp.step() for _ in range(64)]
        dropped, kept = mcp.start("terminal", command="echo dropped"), mcp.start("terminal", command="echo kept")
        mcp.cancel(dropped)
        assert mcp.request("ping")["result"] == {} and not mcp.responses
        mcp.send({"id": questions[0]["id"], "result": NO})
        assert mcp.result(kept)["stdout"] == "kept\n" and dropped not in mcp.responses


def test_too_many_open_calls_are_refused(box):
    with Mcp(box, "--ask", answer=lambda _: None) as mcp:
        for i in range(64):
            mcp.start("terminal", command=f"touch {i}")
            mcp.step()
        queued = [mcp.start("read_file", path="a") for _ in range(4096 - 64)]
        assert "too many calls" in mcp.response(mcp.start("read_file", path="a"))["error"]["message"]
        for number in queued:
            mcp.cancel(number)


@both_eras
def test_the_end_of_input_leaves_an_open_question_unapproved(box, version):
    with Mcp(box, "--ask", version=version, answer=lambda _: None) as mcp:
        mcp.start(APPEND["name"], APPEND["arguments"])
        mcp.step()
    assert runs(box) == 0


def test_state_is_bound_to_the_call_and_used_once(box):
    with Mcp(box, "--ask", version=MODERN, answer=YES) as mcp:
        retry = park(mcp)
        for change in ({"arguments": {"command": "echo y y >>count"}}, {"name": "job"}, {"requestState": "0" * 48},
                       {"requestState": retry["requestState"][:-1]}, {"requestState": ""}, {"requestState": 1}):
            assert mcp.request("tools/call", {**retry, **change})["error"]["code"] == -32602
        mcp.send({"id": retry["requestState"], "result": YES})
        assert mcp.out("ls") == ""
        assert not mcp.request("tools/call", retry)["result"]["isError"]
        assert "used" in mcp.request("tools/call", retry)["error"]["message"]
    assert runs(box) == 1


def test_state_does_not_carry_to_another_server(box):
    with Mcp(box, "--ask", version=MODERN, answer=YES) as one, Mcp(box, "--ask", version=MODERN, answer=YES) as other:
        park(other)
        assert other.request("tools/call", park(one))["error"]["code"] == -32602
    assert runs(box) == 0


def test_an_answer_without_state_or_state_without_an_answer_asks_again(box):
    with Mcp(box, "--ask", version=MODERN, answer=YES) as mcp:
        first = park(mcp, {**APPEND, "inputResponses": {"confirm": YES}})
        second = park(mcp, {**first, "inputResponses": {}})
        assert "error" in mcp.request("tools/call", first) and runs(box) == 0
        assert not mcp.request("tools/call", second)["result"]["isError"] and runs(box) == 1


def test_unanswered_questions_give_way_to_new_ones(box):
    with Mcp(box, "--ask", version=MODERN, answer=YES) as mcp:
        retries = [park(mcp, {"name": "terminal", "arguments": {"command": f"touch {i}"}}) for i in range(100)]
        assert "expired" in mcp.request("tools/call", retries[0])["error"]["message"]
        assert not mcp.request("tools/call", retries[-1])["result"]["isError"]
    assert [path.name for path in box.ws.iterdir()] == ["99"]


@both_eras
def test_a_question_after_the_command_does_not_run_it_again(box, version):
    with Mcp(box, "--auto", "--stage", version=version, answer=YES) as mcp:
        mcp.out("echo x >>/tmp/count; echo x >>count")
        assert len(mcp.questions) == 1 and "count" in mcp.questions[0]
        assert mcp.out("cat /tmp/count") == "x\n" and runs(box) == 1


@both_eras
@pytest.mark.parametrize("answer", [{"action": "accept"}, {"action": "accept", "content": {}}])
def test_a_question_has_two_lines_and_accepting_it_is_enough(box, version, answer):
    with Mcp(box, "--ask", version=version, answer=answer) as mcp:
        mcp.out("touch made")
        access, subject = mcp.questions[0].split("\n")
        assert "write" in access and "touch made" in subject and (box.ws / "made").exists()
