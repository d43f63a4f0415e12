"""Where a secret may come from, and what a wrong setting gives."""
import json

import pytest

from networked import net_fixture  # noqa: F401
from secretlab import BOUND, CURL, TOKEN, forge_fixture, with_rules  # noqa: F401

GET = f"{CURL} https://a.lab.test/"


def refusal(net, *flags, **options):
    done = net.stile("run", *flags, "--", "touch", "marker", **options)
    assert done.returncode == 125 and not (net.ws / "marker").exists() and TOKEN not in done.stderr, done.stderr
    return done.stderr


def test_another_variable(net, forge):
    net.env["REAL"] = net.env.pop("TOKEN")
    assert net.out(f"echo -n $REAL; {GET}", *with_rules(net, variable="REAL")) == "ok"


@pytest.mark.parametrize("before, after", [("", ""), ("", "\n"), ("", "\r\n"), ("\ufeff", " \n\n")])
def test_a_file_as_editors_save_it(net, forge, before, after):
    (net.home / "token").write_bytes((before + TOKEN + after).encode())
    assert net.out(GET, *with_rules(net, file="~/token"), env={"TOKEN": "unused"}) == "ok"


@pytest.mark.parametrize("content, cause", [
    (b"", "is empty"), (b"\n", "is empty"), (TOKEN.encode() + b"\nuser: me\n", "more than one line"),
    (TOKEN.encode("utf-16"), "UTF-16"), (b"x" * 9000, "8 KiB"), (b"admin", "shorter than 8 bytes"),
    (b"e\n", 'use "none"')])
def test_a_value_that_cannot_be_used_is_named(net, forge, content, cause):
    (net.home / "token").write_bytes(content)
    assert cause in refusal(net, *with_rules(net, file="~/token"))


def test_a_missing_secret_stops_the_command(net, forge):
    assert "the variable ABSENT is not set" in refusal(net, "--auto", "--secret", "ABSENT@a.lab.test")
    assert "No such file" in refusal(net, *with_rules(net, file="~/absent"))
    assert "no absent on PATH" in refusal(net, *with_rules(net, command=["absent"]))
    assert "status 3" in refusal(net, *with_rules(net, command=["sh", "-c", f"echo {TOKEN} >&2; exit 3"]))


def test_a_failed_command_gives_the_entrys_advice(net, forge):
    assert "Log in again" in refusal(net, *with_rules(net, command=["false"], advice="Log in again"))


def counting(net):
    """A command that prints ~/token, and counts its runs in ~/runs."""
    (net.home / "token").write_text(TOKEN + "\n")
    return ["sh", "-c", "echo >>~/runs; cat ~/token"]


def test_a_commands_value_is_cached(net, forge):
    assert net.out(f"{GET}; {GET}", *with_rules(net, command=counting(net))) == "okok"
    assert (net.home / "runs").read_text() == "\n"


def test_a_new_value_keeps_the_placeholder_and_reaches_open_connections(net, forge):
    def rotate(request):
        (net.home / "token").write_text("second-fake-token")
        request.wfile.write(b"HTTP/1.1 204 Done\r\n\r\n")

    forge.tokens.append("second-fake-token")
    forge.pages.update({"/rotate": rotate, "/old": TOKEN.encode()})
    flags = with_rules(net, command=counting(net), cache_seconds=0)
    assert net.out(f"{CURL} https://a.lab.test/rotate https://a.lab.test/old", *flags) == "*" * len(TOKEN)
    assert [one.headers["Authorization"][7:] for one in forge.seen] == forge.tokens and len(forge.clients) == 1


@pytest.mark.parametrize("spoil, cause", [(lambda path: path.unlink(), "status 1"),
                                          (lambda path: path.write_text(""), "is empty")])
def test_a_source_that_fails_later_sends_nothing(net, forge, spoil, cause):
    with net.mcp(*with_rules(net, command=counting(net), cache_seconds=0)) as mcp:
        spoil(net.home / "token")
        result = mcp.call("terminal", command=GET + " -f")
        assert result["exit_code"] == 22 and cause in " ".join(result["notes"]) and forge.seen == []
        (net.home / "token").write_text(TOKEN)
        assert mcp.out(GET) == "ok"


def test_nothing_that_a_call_can_write_is_a_source(net, forge):
    net.host("""printf '#!/bin/sh\\ntouch ~/ran; echo fake\\n' >tool; chmod +x tool; ln -s $PWD/tool ~/link
        printf '#!%s/tool\\n' $PWD >~/script; chmod +x ~/script""")
    tool = str(net.ws / "tool")
    for entry in [{"command": [tool]}, {"command": ["sh", tool]}, {"command": ["~/link"]}, {"command": ["~/script"]},
                  {"command": ["sh", "-c", f"true; {tool}"]}, {"file": "tool"}, {"file": "~/link"}]:
        assert "a command" in refusal(net, *with_rules(net, **entry)), entry
    searching = {"env": {"PATH": f"{net.ws}:.:{net.env['PATH']}", "BASH_ENV": tool}}
    for command in ["tool"], ["./tool"], ["sh", "tool"], ["bash", "-c", "tool"]:
        refusal(net, *with_rules(net, command=command), **searching)
    assert not (net.home / "ran").exists()


@pytest.mark.parametrize("home", ["~", "$HOME", '"$HOME"', "${HOME}"])
def test_a_script_cannot_name_the_workspace_by_way_of_home(net, forge, home):
    net.host("echo 'echo fake' >tool; ln -s $PWD ~/project")
    assert "a command could change" in refusal(net, *with_rules(net, command=["sh", "-c", f". {home}/project/tool"]))


@pytest.mark.parametrize("key, value", [("secrets", ["TOKEN@a.lab.test"]), ("allow_push", ["refs/*"]),
                                        ("allow_push_delete", ["refs/*"]), ("ssh", ["a.lab.test"]),
                                        ("sign_commits", True), ("ssh_keys", ["key.pub"])])
def test_a_workspaces_own_policy_gives_none_of_it(net, forge, key, value):
    (net.ws / ".stile.json").write_text(json.dumps({"version": 1, key: value}))
    assert "can only tighten" in refusal(net, "--auto")


@pytest.mark.parametrize("name", ["TOKEN", "COPY"])
def test_a_secret_cannot_also_be_passed(net, forge, name):
    assert f"--env would pass {name}" in refusal(net, *BOUND, "--env", name, env={"COPY": TOKEN})


@pytest.mark.parametrize("flags, cause", [
    (["--secret", TOKEN], "NAME@HOST"), (["--secret", f"TOKEN={TOKEN}@a.lab.test"], "never by its value"),
    (["--secret", "TOKEN@*.lab.test"], "exact host"), (["--secret", "TOKEN@https://a.lab.test"], "no scheme"),
    (["--secret", "TOKEN@a.lab.test:0"], "port"), (["--secret", "TOKEN@10.0.0.1"], "address"),
    (["--secret", f"{TOKEN}@a.lab.test"], "never by its value"),
    (["--allow-push", "main"], "refs/heads/"), (["--ssh", "a b@a.lab.test"], "user")])
def test_a_wrong_flag_is_named(net, flags, cause):
    assert cause in refusal(net, "--auto", *flags)


@pytest.mark.parametrize("entry, cause", [
    ({"value": "x"}, "unknown key: value"), ({"deny": ["DELTE /**"]}, "known method"),
    ({"file": "a", "command": ["b"]}, "only one"), ({"command": "gh auth token"}, "list"),
    ({"allow": ["/path"]}, "not a rule"), ({"allow": []}, "ambiguous"), ({"preset": "other"}, "github"),
    ({"header": "Host"}, "header"), ({"cache_seconds": -5}, "cache_seconds"), ({"user": "a;b"}, "user")])
def test_a_wrong_entry_is_named(net, entry, cause):
    message = refusal(net, *with_rules(net, **entry))
    assert "secrets[0]" in message and cause in message


def test_a_named_session_keeps_its_secret(net, forge):
    assert net.stile("session", "start", "s", *BOUND).returncode == 0
    del net.env["TOKEN"]
    try:
        assert net.out(GET, "--session", "s") == "ok"
    finally:
        net.stile("session", "stop", "s")
