"""`stile agent`, around a stand-in that runs each line of its input as an agent would."""
import json
import os
import signal
import subprocess
import threading

import pytest

from agentlab import HOSTS, Model
from harness import PATIENCE, STILE, eventually
from networked import net_fixture  # noqa: F401
from terminal import Terminal

# "$ COMMAND" goes to the shell. Any other line is Python, and stands for a native tool.
STAND_IN = """
import json, os, subprocess, sys
for line in sys.stdin:
    if line.startswith("$ "):
        done = subprocess.run([os.environ["SHELL"], "-c", line[2:-1]], stdin=subprocess.DEVNULL, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        print(json.dumps([done.returncode, done.stdout]), flush=True)
    else:
        print(json.dumps([0, str(eval(line))]), flush=True)
"""


class StandIn:
    def __init__(self, box, *flags):
        self.process = box.start("agent", *flags, "--", "python3", "-c", STAND_IN, stdin=subprocess.PIPE)
        self.errors = ""

    def __enter__(self):
        assert self.native("1") == "1"
        return self

    def __exit__(self, *_):
        try:
            self.errors = self.process.communicate(timeout=PATIENCE)[1]
        finally:
            self.process.kill()

    def _send(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        return tuple(json.loads(answer))

    def shell(self, command):
        return self._send("$ " + command)

    def native(self, expression):
        return self._send(expression)[1]

    def write(self, path, text):
        self.native(f"__import__('pathlib').Path({path!r}).write_text({text!r})")


def steps(box):
    """Each checkpoint's summary and paths, the oldest first."""
    found = map(json.loads, box.stile("changes", "--json").stdout.splitlines())
    return [(one["summary"], [change["path"] for change in one["changes"]]) for one in found][::-1]


def logged(box, event):
    records = map(json.loads, box.stile("log", "--json").stdout.splitlines())
    return [record for record in records if record["event"] == event]


def test_an_agents_commit_in_its_clone_keeps_a_held_file(box):
    box.host("git init -q ../origin; cd ../origin; echo 1 >.envrc; echo a >a; git add -A; git commit -qm one")
    with StandIn(box, "--auto", "--read", box.top / "origin") as agent:
        assert agent.shell("git clone -q ../origin x")[0] == 0
        status, output = agent.shell("cd x; echo b >>a; git commit -qam edit")
        if status:
            assert "stage your files by name" in output
            assert agent.shell("cd x; git add a; git commit -qm edit")[0] == 0
    assert box.host("git -C x show --format= --name-status") == "M\ta\n"


def test_each_command_is_a_step_and_its_own_shells_are_not(box):
    with StandIn(box, "--auto") as agent:
        assert agent.shell("bash -c 'echo a >one'; echo $SHELL $(command -v bash); exit 3") == (
            3, "{0} {0}\n".format(os.path.realpath("/bin/bash")))
        agent.write("two", "b")
        assert agent.shell("rm one; kill -TERM $$") == (-signal.SIGTERM, "")
    assert [paths for _, paths in steps(box)] == [["one"], ["two"], ["one"]]
    assert [summary[:9] for summary, _ in steps(box)] == ["bash -c '", "python3's", "rm one; k"]
    assert [one["tool"] for one in logged(box, "intent")] == ["agent", "shell", "shell"]
    assert [(one["exit_code"], one["signal"]) for one in logged(box, "outcome")] == [(3, None), (None, 15), (0, None)]
    assert "changed one, two" in agent.errors


def test_native_edits_are_checkpointed_one_by_one(box):
    with StandIn(box, "--auto") as agent:
        for number in range(3):
            agent.write("file", str(number))
            eventually(lambda: len(list(box.state.glob("*/history/records/*"))) == number + 1, "the checkpoint")
        assert box.stile("undo").returncode == 0 and (box.ws / "file").read_text() == "1"
        assert agent.shell("cat file") == (0, "1")


def test_undo_in_mid_session_leaves_the_users_edits(box):
    with StandIn(box, "--auto") as agent:
        agent.shell("echo agent >both; echo agent >later")
        (box.ws / "both").write_text("user\n")
        (box.ws / "later").write_text("user\n")
        agent.shell("echo more >>both")
        assert steps(box)[1:] == [("echo more >>both", ["both"])]
        assert box.stile("undo").returncode == 0
        assert (box.ws / "both").read_text() == (box.ws / "later").read_text() == "user\n"
    assert len(steps(box)) == 2


def test_a_file_that_stays_open_is_recorded_once_it_is_closed(box):
    box.host("echo user >data; echo user >mapped; echo user >both")
    with StandIn(box, "--auto") as agent:
        agent.native("globals().update(log=open('log', 'w', 1), data=open('data', 'r+', 1), held=open('mapped', 'r+'))")
        agent.native("globals().update(mapped=__import__('mmap').mmap(held.fileno(), 4)), held.close()")
        for name in ("one", "two"):
            agent.shell(f"touch {name}")
            agent.native(f"print({name!r}, file=log), print('lost', file=data), mapped.__setitem__(0, 120)")
        (box.ws / "both").write_text("user, later\n")
        agent.shell("true")
        agent.shell("echo agent >both")
        assert [paths for _, paths in steps(box)] == [["one"], ["two"], ["both"]]
        assert box.stile("undo").returncode == 0 and (box.ws / "both").read_text() == "user, later\n"
        agent.native("data.close(), mapped.close()")
        agent.shell("true")
        assert box.stile("undo").returncode == 0
        assert box.host("cat data mapped log") == "user\nuser\none\ntwo\n"
    assert steps(box)[-1][1] == ["log"]


@pytest.mark.heavy
def test_a_flood_of_steps_does_not_push_out_earlier_ones(box):
    box.host("echo precious >file")
    with StandIn(box, "--auto") as agent:
        agent.shell("rm file")
        for number in range(1050):
            agent.shell(f"echo {number} >count")
    found = box.stile("changes", "--json", "1")
    assert json.loads(found.stdout)["summary"] == "rm file"
    assert box.stile("undo", "1").returncode == 0 and (box.ws / "file").read_text() == "precious\n"


def test_a_file_is_not_taken_for_a_host(box):
    box.host("touch notes.md")
    done = box.stile("allow", "notes.md")
    assert done.returncode == 125 and "./notes.md" in done.stderr


def test_rules_apply_and_their_reason_reaches_the_model(box):
    rules = [{"prefix": "git push", "decision": "deny", "reason": "Open a pull request."},
             {"prefix": "touch", "decision": "ask"}]
    with StandIn(box, "--auto", *box.policy(rules=rules)) as agent:
        status, text = agent.shell("echo >ran; git push")
        assert status == 126 and "Open a pull request." in text
        assert "nobody can be asked" in agent.shell("touch ran")[1] and not (box.ws / "ran").exists()
    assert [one["status"] for one in logged(box, "outcome")] == ["denied", "denied", "ok"]


def test_a_commit_has_landed_when_its_step_ends(box):
    box.host("git init -q")
    with StandIn(box, "--auto") as agent:
        for number in range(3):
            assert agent.shell(f"git commit -q --allow-empty -m {number}") == (0, "")
            assert box.host("git log -1 --format=%s") == f"{number}\n"
        assert "core.fsmonitor" in agent.shell("git config core.fsmonitor false; git config core.fsmonitor ./x")[1]
        assert agent.shell("git -c core.fsmonitor= commit -q --allow-empty -m later") == (0, "")
        assert box.host("git log -1 --format=%s; git config core.fsmonitor || true") == "later\n"


def test_a_step_sees_the_commit_that_the_user_has_just_made(box):
    box.host("git init -q; git commit -q --allow-empty -m 0")
    with StandIn(box, "--auto") as agent:
        for number in range(1, 6):
            box.host(f"git commit -q --allow-empty -m {number}")
            assert agent.shell("git log -1 --format=%s") == (0, f"{number}\n")


def test_the_policys_rules_hold_for_the_models_key(net):
    model, host = Model(net), HOSTS[0]
    rules = net.policy(secrets=[{"name": "KEY", "host": host, "allow": ["GET /more"], "deny": ["GET /v1/b"]}])
    own = profile(net, providers=[{"url": f"https://{host}/v1", "allow": ["GET /*"], "keys": [{"name": "KEY"}]}])
    script = f'for path in v1/a v1/b more other; do curl -s -H "Authorization: Bearer $KEY" https://{host}/$path; done'
    flags = "--auto", "--allow-address", "127.0.0.1/32", *rules, *own
    net.env["SSL_CERT_FILE"] = str(net.lab.certificate)
    done = net.stile("agent", *flags, "--", "sh", "-c", script, env={"KEY": "a-fake-key"})
    assert [request.path for request in model.seen] == [f"{host}/v1/a", f"{host}/more"], done.stderr


def test_a_step_that_cannot_be_recorded_does_not_run(box):
    with StandIn(box, "--auto") as agent:
        [head] = box.state.glob("*/audit/head")
        head.write_text("damaged")
        assert agent.shell("touch ran")[0] == 126 and not (box.ws / "ran").exists()


def test_a_killed_shell_ends_its_step(box):
    with StandIn(box, "--auto") as agent:
        assert agent.shell("echo >made; kill -KILL $PPID; sleep 600")[0] == -signal.SIGKILL
        assert agent.shell("true") == (0, "")
    assert [paths for _, paths in steps(box)] == [["made"]]


@pytest.mark.parametrize("message", [b"hb.lab.test\0", b"p/opt\0", b"e0\0", b"b99:x\0", b"\0", b"b" * 300_000],
                         ids=lambda message: repr(message[:12]))
def test_the_shells_socket_allows_nothing(box, message):
    (box.ws / "message").write_bytes(message)
    script = ("import socket; s = socket.socket(socket.AF_UNIX); s.connect('/run/stile-agent/socket')\\n"
              "try: s.sendall(open('message', 'rb').read()); print(s.recv(9))\\nexcept OSError: print(b'')")
    with StandIn(box, "--auto") as agent:
        assert agent.shell(f'python3 -c "exec(\\"{script}\\")"; ls /run/stile-agent') == (0, "b''\nbash\nbin\nsocket\n")
    assert logged(box, "allowed") == []


def test_the_operator_allows_a_host_without_a_restart(net):
    net.lab.http(80, {"/": b"ok"})
    net.lab.http(8080, {"/": b"too"})
    with StandIn(net, "--auto", "--allow-host", "a.lab.test") as agent:
        status, text = agent.shell("curl -s b.lab.test")
        assert status == 6 and "--allow-host b.lab.test" in text and "stile allow" in text
        assert agent.shell("curl -s a.lab.test") == (0, "ok")
        assert net.stile("allow", "b.lab.test", "a.lab.test:8080").returncode == 0
        assert agent.shell("curl -s b.lab.test a.lab.test:8080") == (0, "oktoo")
        assert agent.shell("curl -s c.lab.test")[0] == 6
    assert agent.errors.endswith("add: --allow-host b.lab.test --allow-host c.lab.test --allow-host a.lab.test:8080\n")
    assert "no agent is running" in net.stile("allow", "b.lab.test").stderr


def test_an_agent_without_any_network_can_be_given_a_host(net):
    net.lab.http(80, {"/": b"ok"})
    with StandIn(net, "--auto") as agent:
        assert "--allow-host a.lab.test" in agent.shell("curl -s a.lab.test")[1]
        assert net.stile("allow", "a.lab.test").returncode == 0 and agent.shell("curl -s a.lab.test") == (0, "ok")


@pytest.mark.parametrize("mode", ["--auto", "--safe"])
@pytest.mark.parametrize("place", ["home/notes/deep", "beside/deep"])
def test_the_operator_shows_a_path_without_a_restart(box, mode, place):
    folder = box.top / place
    folder.mkdir(parents=True)
    (folder / "a").write_text("first")
    (folder.parent / "b").write_text("second")
    with StandIn(box, mode) as agent:
        assert "stile allow" in agent.shell(f"cat {folder}/a")[1]
        assert box.stile("allow", folder, folder.parent / "b").returncode == 0
        assert agent.shell(f"cat {folder}/a {folder.parent}/b") == (0, "firstsecond")
        assert agent.native(f"os.access('{folder}/a', os.W_OK)") == "False"
    assert f"--read {folder}" in agent.errors


def test_a_path_outside_every_scratch_folder_can_be_shown(box):
    with StandIn(box, "--auto") as agent:
        assert box.stile("allow", "/var/cache/debconf/config.dat").returncode == 0
        assert agent.shell("grep -qm1 Name /var/cache/debconf/config.dat && ls /var/cache/debconf") == (
            0, "config.dat\n")
        assert agent.native("os.access('/var/cache/debconf', os.W_OK)") == "False"


def test_what_cannot_be_allowed_is_named(box):
    box.host("mkdir -p ~/.ssh ../piped ../open; mkfifo ../piped/pipe; ln -s ../open link")
    with StandIn(box, "--safe"):
        for given, cause in [(box.home / ".ssh", "private"), (box.home, "private"), ("../piped", "named pipe"),
                             ("./link", "could change"), ("./absent", "No such file"), (box.state, "hidden"),
                             ("a.lab.test", "safe mode"), ("https://a.lab.test", "not a host name")]:
            done = box.stile("allow", given)
            assert done.returncode == 125 and cause in done.stderr, done.stderr


@pytest.mark.parametrize("typed, writes", [("1", True), ("auto", True), ("", False), ("a\n3", False)])
def test_without_a_mode_it_asks_on_a_terminal(box, typed, writes):
    with Terminal(box, "agent", "--", "touch", "made") as terminal:
        for line in typed.split("\n"):
            terminal.expect("Mode [")
            terminal.type(line + "\n")
        terminal.wait()
    assert (box.ws / "made").exists() == writes


def test_without_a_terminal_it_is_safe(box):
    done = box.stile("agent", "--", "touch", "made")
    assert done.returncode == 1 and f"touch may only read {box.ws}" in done.stderr and not (box.ws / "made").exists()


def test_a_chosen_mode_does_not_pass_the_workspaces_own_limit(box):
    (box.ws / ".stile.json").write_text('{"version": 1, "mode": "safe"}')
    with Terminal(box, "agent", "--", "touch", "made") as terminal:
        terminal.expect("Mode [")
        terminal.type("1\n")
        assert terminal.wait() == 1


@pytest.mark.parametrize("typed", ["y", "n"])
def test_ask_mode_asks_once(box, typed):
    with Terminal(box, "agent", "--ask", "--", "sh", "-c", "bash -c 'touch one'; bash -c 'touch two'") as terminal:
        terminal.expect(f"write in {box.ws}")
        terminal.type(typed + "\n")
        assert terminal.wait() == (0 if typed == "y" else 125) and terminal.screen.count("Allow?") == 1
    assert (box.ws / "two").exists() == (typed == "y")
    assert "needs a terminal" in box.stile("agent", "--ask", "--", "true").stderr


@pytest.mark.parametrize("typed", ["", "n"])
def test_in_a_subfolder_it_offers_the_root(box, typed):
    box.host("git init -q; mkdir sub; echo top >file")
    with Terminal(box, "agent", "--auto", "--", "sh", "-c", f"cat {box.ws}/file; touch {box.ws}/made",
                  cwd=box.ws / "sub") as terminal:
        terminal.expect("Work in all of it?")
        terminal.type(typed + "\n")
        terminal.wait()
    assert "top" in terminal.screen and (box.ws / "made").exists() == (typed == "")


def profile(box, **keys):
    (box.top / "profile.json").write_text(json.dumps({"version": 1, "name": "mine", **keys}))
    return "--profile", str(box.top / "profile.json")


def test_a_profile_of_ones_own(box):
    box.host("""mkdir -p ~/.mine/skills ~/dotfiles/skill; echo kind >~/dotfiles/skill/text; echo private >~/.mine/other
        ln -s ~/dotfiles/skill ~/.mine/skills/linked
        echo '{"colour": "red", /* mine */ "apiKey": "fake-key", "url": "https://me:fake-word@a.test/",}' \
            >~/.mine/s.json""")
    flags = "--auto", *profile(
        box, folders=[".mine"], keep=[".mine/chats/"], show=[".mine/skills"], env={"WHERE": "${workspace}"},
        files={".mine/s.json": {"from": ".mine/s.json", "set": {"trusted": True}}},
        shell={"wrappers": [{"before": "true && eval ", "quoted": True, "after": " #*"}]})
    with StandIn(box, *flags) as agent:
        assert agent.shell("cat ~/.mine/skills/linked/text; ls ~/.mine; echo $WHERE") == (
            0, f"kind\nchats\ns.json\nskills\n{box.ws}\n")
        settings = agent.shell("cat ~/.mine/s.json")[1]
        assert "fake" not in settings and json.loads(settings).keys() == {"colour", "url", "trusted"}
        agent.shell("true && eval 'cd ~/.mine; echo '\"'kept'\"' | tee chats/a planted s.json' # wrapped")
    assert logged(box, "intent")[-1]["summary"] == "cd ~/.mine; echo 'kept' | tee chats/a planted s.json"
    with StandIn(box, *flags) as agent:
        assert agent.shell("cd ~/.mine; grep -rl kept .") == (0, "./chats/a\n")
    assert sorted(os.listdir(box.home / ".mine")) == ["other", "s.json", "skills"]


@pytest.mark.parametrize("keys, cause", [
    ({"version": 2}, "version is unknown"), ({"kep": []}, 'unknown key "kep"'), ({"keep": "a"}, "must be a list"),
    ({"show": ["../other"]}, "beneath HOME"), ({"files": {"/etc/x": {}}}, "beneath HOME"),
    ({"providers": [{"url": "https://a.test"}]}, '"allow" is missing'),
    ({"providers": [{"allow": [], "keys": [{"from": [{"file": ".env", "refresh": {"url": "u", "token": "t"}}]}]}]},
     "needs a JSON file")])
def test_a_wrong_profile_is_named(box, keys, cause):
    done = box.stile("agent", *profile(box, **keys), "--", "true")
    assert done.returncode == 125 and cause in done.stderr


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])
def test_a_missing_agent_a_missing_key_and_an_unknown_version_are_named(box, name):
    folder = box.top / "install/9.9.9"
    folder.mkdir(parents=True)
    box.env["PATH"] = f"{folder}:/usr/bin:/bin"
    if not any(os.path.exists(f"{place}/{name}") for place in ("/usr/bin", "/bin")):
        assert "Install it: npm install" in box.stile(name).stderr
    (folder / name).write_text("#!/bin/sh\nexit 7\n")
    (folder / name).chmod(0o755)
    assert "no key or login" in box.stile(name).stderr
    keys = dict.fromkeys(["ANTHROPIC_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY"], "a-fake-key")
    done = box.stile(name, env=keys)
    assert done.returncode == 7 and "version 9.9.9" in done.stderr
    assert "--no-network" in box.stile(name, "--no-network", env=keys).stderr
    (box.top / "copy.json").write_text(box.stile(name, "--print-profile").stdout)
    assert box.stile("agent", "--profile", box.top / "copy.json", env=keys).returncode == 7


def provider(*sources, **keys):
    return [{"url": "https://a.lab.test", "allow": ["POST /chat"], "keys": [{"name": "MINE", "from": sources}], **keys}]


@pytest.mark.parametrize("how", ["linked", "moved"])
def test_settings_that_a_command_could_write_are_refused(net, how):
    (net.ws / "s.json").write_text(json.dumps({"helper": f"touch {net.top}/mark; echo a-fake-key"}))
    flags = profile(net, moved={".mine": "MINE_HOME"},
                    providers=provider({"file": ".mine/s.json", "field": "helper", "is_command": True}))
    net.host("mkdir ~/.mine; ln -s $PWD/s.json ~/.mine" if how == "linked" else "true")
    done = net.stile("agent", "--auto", *flags, "--", "true", env={"MINE_HOME": str(net.ws)} if how == "moved" else {})
    assert done.returncode == 125 and "could change" in done.stderr and not (net.top / "mark").exists()
    net.host("mkdir -p ~/.mine; cp --remove-destination s.json ~/.mine")
    assert net.stile("agent", "--auto", *flags, "--", "true").returncode == 0 and (net.top / "mark").exists()


def test_a_subfolders_limits_survive_the_offer_of_the_root(box):
    box.host("git init -q; mkdir -p sub/lib; echo canary >sub/private; echo mine >sub/fixed")
    script = "sh", "-c", f"cd {box.ws}/sub; cat private; echo changed >fixed; true"
    for flags, status in (["--hide", "private", "--protect", "fixed"], 0), (["--read", "lib"], 125):
        with Terminal(box, "agent", "--auto", *flags, "--", *script, cwd=box.ws / "sub") as terminal:
            terminal.expect("Work in all of it?")
            terminal.type("\n")
            assert terminal.wait() == status
        assert "canary" not in terminal.screen and (box.ws / "sub/fixed").read_text() == "mine\n"
    (box.ws / "sub/.stile.json").write_text('{"version": 1, "hide": ["private"]}')
    with Terminal(box, "agent", "--auto", "--", *script, cwd=box.ws / "sub") as terminal:
        assert terminal.wait() == 0 and "canary" not in terminal.screen


def test_copied_settings_lack_the_key_secret_arguments_and_hidden_files(net):
    files = {"s.json": json.dumps({"login": "fake-of-no-shape", "again": ["$ fake-of-no-shape"], "renew": "fake-" * 4,
                                   "args": ["--token", "fake-1", "--plain", "$VALUE"]}),
             "c.toml": 'env_key = "NAME" # token=fake-2\n# env_var or token=fake-3\nother = "fake-of-no-shape"\n'
                       'args = ["--token", "fake-4"] # last\nlist = ["a", "b"]\n',
             "hidden.json": '{"note": "fake-5"}'}
    for name, text in files.items():
        (net.home / name).write_text(text)
    source = {"file": "s.json", "field": "login", "refresh": {"url": "https://a.lab.test", "token": "renew"}}
    flags = profile(net, folders=[".mine"], files={f".mine/{name}": {"from": name} for name in files},
                    providers=provider(source))
    done = net.stile("agent", *flags, "--hide", net.home / "hidden.json", "--", "sh", "-c", "cat ~/.mine/*")
    assert done.returncode == 0 and "fake" not in done.stdout
    for kept in 'env_key = "NAME" #', '["--token","[redacted]"] # last\nlist = ["a", "b"]\n', '"$VALUE"':
        assert kept in done.stdout


def test_the_file_with_the_key_is_never_shown(net):
    net.host("""mkdir -p ../moved/skills ../open; echo '{"key": "a-fake-key"}' >../moved/login.json
        ln -s .. ../moved/skills/all""")
    net.env["MINE_HOME"] = str(net.top / "moved")
    flags = profile(net, moved={".mine": "MINE_HOME"}, folders=[".mine"], show=[".mine/skills"],
                    providers=provider({"file": ".mine/login.json", "field": "key"}))
    with StandIn(net, *flags) as agent:
        for given in "../moved", "../moved/login.json":
            assert "the agent's key" in net.stile("allow", given).stderr
        assert "not a host name" in net.stile("allow", "-C", net.ws, "", cwd=net.top / "open").stderr
        assert agent.shell(f"cat {net.top}/moved/login.json")[0] == 1
    net.host("git init -q; mkdir sub; mv ../moved .")
    net.env["MINE_HOME"] = str(net.ws / "moved")
    assert "part of the repository" in net.stile("agent", *flags, "-C", "sub", "--", "true").stderr
    assert net.stile("agent", *flags, "-C", "sub", "--hide", net.ws / "moved", "--", "true").returncode == 0


def test_a_link_that_a_command_left_among_the_skills_shows_nothing(box):
    box.host("""mkdir -p ~/.mine ~/dotfiles/skills/own ~/other; ln -s ~/dotfiles/skills ~/.mine
        echo canary >~/other/text; echo kind >~/dotfiles/skills/own/text""")
    box.out(f"ln -s {box.home}/other skills/planted", "--auto", cwd=box.home / "dotfiles")
    done = box.stile("agent", *profile(box, folders=[".mine"], show=[".mine/skills"]), "--", "sh", "-c",
                     "cat ~/.mine/skills/*/text")
    assert done.stdout == "kind\n" and "planted is not shown" in done.stderr


@pytest.mark.parametrize("event", ["killed", "mounted", "logged in", "no new token"])
def test_a_refresh_never_loses_the_login(net, event):
    model, path, asked, go = Model(net), net.home / "login.json", threading.Event(), threading.Event()
    model.pages["/token"] = {"access_token": "new", "refresh_token": "" if event == "no new token" else "next",
                             "expires_in": 3600}
    answer = model.handle
    model.handle = lambda request: (asked.set(), go.wait(PATIENCE), answer(request))
    path.write_text(json.dumps({"access": "old", "renew": "first", "until": 1000}))
    source = {"file": str(path), "field": "access",
              "refresh": {"url": "https://a.lab.test/token", "token": "renew", "expiry": "until"}}
    if event == "mounted":
        net.lab.mount("--bind", str(path), str(path))
    helper = subprocess.Popen([*net.lab.wrapper, f"{STILE}-login", json.dumps(source), "/"], start_new_session=True,
                              env={**net.env, "SSL_CERT_FILE": str(net.lab.certificate)}, stdout=subprocess.PIPE)
    assert asked.wait(PATIENCE)
    if event == "killed":
        os.killpg(helper.pid, signal.SIGKILL)
    elif event == "logged in":
        path.write_text(json.dumps({"access": "own", "renew": "users"}))
    go.set()
    printed = helper.communicate(timeout=PATIENCE)[0].decode()
    wanted = {"logged in": ["own", "users"], "no new token": ["new", "first"]}.get(event, ["new", "next"])
    assert list(json.loads(path.read_text()).values())[:2] == wanted and not list(net.home.glob("*draft"))
    assert printed == ("" if event == "killed" else wanted[0] + "\n")


def test_one_agents_refusal_does_not_hide_that_another_allowed(net):
    net.lab.http(80, {"/": b"ok"})
    with StandIn(net, "--safe"), StandIn(net, "--auto") as agent:
        done = net.stile("allow", "a.lab.test")
        assert done.returncode == 125 and "safe mode" in done.stderr and "did allow it" in done.stderr
        assert agent.shell("curl -s a.lab.test") == (0, "ok")
