"""--explain lists what a command was refused, and the flags that it gives are enough."""
import json
import shlex

import pytest

from harness import eventually, program
from mcp_client import Mcp
from netlab import PRIVATE, PUBLIC
from networked import greet, net_fixture  # noqa: F401


@pytest.fixture(autouse=True)
def outside(box):
    box.host("""mkdir -p ~/data/set/deep ~/out ~/.ssh ~/other; cd; echo 1 >data/set/a; echo 2 >data/set/deep/b
             echo fake >.ssh/id_rsa; touch other/.env other/x other/y""")


def explained(box, script, *flags):
    result = box.run(script, "--explain", *flags)
    return result["explain"], " ".join(result["notes"])


@pytest.mark.parametrize("flags", [(), ("--auto",), ("--auto", "--mediate"),
                                   ("--auto", "--waive", "landlock", "--mediate")])
def test_its_flags_and_its_policy_make_a_deep_script_work(net, flags):
    net.lab.serve(80, greet, PUBLIC)
    (net.ws / "job.py").write_text("""import os, socket
for step in ("open(h + '/data/set/a').read()", "open('link/b').read()", "open(h + '/out/log', 'w')",
             "open('made', 'w')", "socket.create_connection(('a.lab.test', 80))"):
    try: eval(step, {"h": os.environ["HOME"], "socket": socket})
    except OSError: print("failed")""")
    (net.ws / "link").symlink_to(net.home / "data/set/deep")
    script = "sh -c '/usr/bin/python3 job.py'"
    found, notes = explained(net, script, *flags)
    wanted = ["--read", str(net.home / "data/set"), "--add-dir", str(net.home / "out"), "--allow-host", "a.lab.test"]
    assert found["flags"] == ([] if flags else ["--auto"]) + wanted
    assert shlex.join(wanted) in notes and json.dumps(found["policy"], separators=(",", ":")) in notes
    assert not (net.home / "out/log").exists()
    assert net.out(script, *flags, *found["flags"]) == net.out(script, *flags, *net.policy(**found["policy"])) == ""


def test_it_never_names_a_credential_store(box):
    found, notes = explained(box, "cat ~/.ssh/id_rsa ~/other/{.env,x,y}; ls ~/.ssh; echo >>~/.ssh/config; ls " +
                             str(box.state),
                             "--auto")
    assert found["flags"] == ["--read", str(box.home / "other/x"), "--read", str(box.home / "other/y")]
    assert ".ssh" not in notes + json.dumps(found) and "where credentials are kept" in notes


def test_what_is_missing_anyway_or_made_inside_is_no_refusal(box):
    box.host("mkdir -p ~/.cache/tool")
    found, notes = explained(box, "cat /nowhere ~/none; mkdir -p ~/.cache/tool /usr/share; echo >/dev/null >/tmp/a",
                             "--auto")
    assert found["flags"] == [] and "refused no path" in notes


def test_a_hidden_or_system_path_gets_its_reason_and_no_flag(box):
    (box.ws / "secret").write_text("x")
    found, notes = explained(box, "cat secret; touch /usr/new", "--auto", "--hide", "secret")
    assert found["flags"] == [] and "hidden by --hide" in notes and "/usr/new is read-only" in notes


def test_a_scripts_interpreter_is_named(box):
    box.host("cp /bin/true ~/data/run; echo \"#! $HOME/data/run -x\" >tool; chmod +x tool")
    assert explained(box, "./tool")[0]["flags"] == ["--read", str(box.home / "data/run")]


def test_a_name_stays_text(box):
    box.host("touch ~/data/$'a\\e[2J' ~/out/'b; rm x'")
    found, notes = explained(box, "cat ~/data/$'a\\e[2J' ~/out/'b; rm x'")
    assert "\x1b" not in notes and found["flags"] == ["--read", str(box.home / "out/b; rm x")]
    assert shlex.join(found["flags"]) in notes


def test_the_terminal_tool_a_job_and_a_named_session_explain_too(net):
    wanted, script = ["--read", str(net.home / "data/set/a")], "bash -c 'cat $HOME/data/set/a'"
    with Mcp(net, "--auto") as mcp:
        assert mcp.call("terminal", command=script + "; getent hosts b.lab.test", explain=True)["explain"]["flags"] == [
            *wanted, "--allow-host", "b.lab.test"]
        assert "explain" not in mcp.call("terminal", command=script)
        job = mcp.call("terminal", command=script, explain=True, background=True)["job_id"]
        assert shlex.join(wanted) in " ".join(eventually(lambda: mcp.call("job", action="read", id=job)["notes"]))
    assert net.stile("session", "start", "s").returncode == 0
    try:
        assert shlex.join(wanted) in net.stile("run", "--session", "s", "--explain", "-c", script).stderr
    finally:
        net.stile("session", "stop", "s")


def test_without_a_listener_it_says_so(box):
    result = box.run("cat ~/data/set/a", "--explain", wrapper=(program("hold_listener"),))
    assert "could not be watched" in " ".join(result["notes"]) and "refused no path" not in " ".join(result["notes"])


def test_a_note_does_not_say_that_what_was_seen_is_outside_the_view(box, tmp_path):
    box.host("mkdir -p ~/.npm/{_cacache,_logs}")
    for folder in "/etc", f"{box.home}/.npm":
        assert f"{folder} is only partly in the sandbox's view" in box.run(f"ls {folder}; false")["notes"][0]
    (tmp_path / "log").touch()
    assert not box.run(f"mkdir -p $(dirname {tmp_path}/x); echo a >{tmp_path}/log; false", "--auto").get("notes")


def test_an_install_for_the_whole_host_is_told_of_a_prefix_that_works(box):
    box.host("""mkdir -p ~/tools/bin; cp /bin/true ~/tools/bin/old
        printf 'PREFIX = $(HOME)/tools\\ninstall:\\n\\tinstall -D /bin/true $(PREFIX)/bin/new\\n' >Makefile""")
    box.env["PATH"] += f":{box.home}/tools/bin"
    refused = box.run("make install", "--auto")
    assert refused["exit_code"] != 0 and "give it a prefix" in " ".join(refused["notes"])
    assert box.run("make install PREFIX=~/.local && ~/.local/bin/new", "--auto")["exit_code"] == 0


@pytest.mark.parametrize("command, is_told", [
    ("npm i -g ./missing", True), ("npm link ./missing", True), ("npm i ./missing", False),
    ("npm ls -g missing", False), ("npm i -g --prefix ~/.local ./missing", False), ("make missing", False)])
def test_only_such_an_install_is_told(box, command, is_told):
    result = box.run(f"false && {command}", "--auto")
    assert ("give it a prefix" in " ".join(result["notes"])) == is_told


@pytest.mark.parametrize("script", ["tar czf ../out.tgz .", "git bundle create -q ../out.bundle --all"])
def test_an_output_beside_the_workspace_is_named(box, script):
    box.host("git init -q; git commit -q --allow-empty -m one")
    result = box.run(script, "--auto")
    assert result["exit_code"] != 0 and "--add-dir" in " ".join(result["notes"])
    for reading in "cat ../missing.txt", "cp ../missing.txt b":
        assert box.run(reading, "--auto")["notes"] == box.run("false", "--auto")["notes"]


def test_a_private_address_is_advised_with_a_policy_that_works(net):
    net.lab.names["a.lab.test"] = PRIVATE
    server = net.lab.listen(2222, PRIVATE)
    command, allowed = "exec 3</dev/tcp/a.lab.test/2222; read -t 1 <&3", ("--auto", "--allow-host", "a.lab.test:2222")
    advice, told = explained(net, command, *allowed)
    assert advice["flags"] == ["--allow-address", PRIVATE] and "another reason" not in told and "no path" not in told
    assert explained(net, command, *allowed, *net.policy(**advice["policy"]))[0]["flags"] == []
    server.accept()[0].close()


def test_another_refused_address_is_told_of_and_not_advised(net):
    net.lab.names["a.lab.test"] = "127.0.0.9"
    advice, told = explained(net, "cat </dev/tcp/a.lab.test/2222", "--auto", "--allow-host", "a.lab.test:2222")
    assert advice["flags"] == [] and "for another reason" in told and "refused no path" not in told


@pytest.mark.parametrize("script, flag, folder", [("mkdir -p {}/set/new/inner", "--add-dir", "data/set"),
                                                  ("cd {}/set/deep && cat b", "--read", "data/set/deep")])
def test_a_folder_that_is_only_passed_through_is_not_advised(box, script, flag, folder):
    box.host("mv ~/data ..")
    script = script.format(box.top / "data")
    flags = explained(box, script, "--auto")[0]["flags"]
    assert flags == [flag, str(box.top / folder)]
    box.out(script, "--auto", *flags)
