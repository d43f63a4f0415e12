"""The four real clients under `stile NAME`, against a scripted model."""
import base64
import json
import os
import re
import shutil
import subprocess
import textwrap
import time

import pytest

from agentlab import AGENTS, DONE, KEY, prepare
from harness import IS_ROOT, PATIENCE, STILE, eventually, need
from networked import net_fixture  # noqa: F401
from processes import descendants, is_alive
from secretlab import TOKEN, Forge

pytestmark = pytest.mark.agents
LOCAL = ("--allow-address", "127.0.0.1/32")
CANARY, HIDDEN = "canary-in-home", "canary-in-hidden-file"
INSTRUCTIONS = {"claude": ".claude/CLAUDE.md", "codex": ".codex/AGENTS.md", "gemini": ".gemini/GEMINI.md",
                "opencode": ".config/opencode/AGENTS.md"}


@pytest.fixture(params=AGENTS, name="agent")
def agent_fixture(request):
    return AGENTS[request.param]


def start(net, agent, *flags, words=None):
    done = net.stile(agent.name, *LOCAL, *flags, "--", *(words or agent.headless), "go")
    assert done.returncode == 0 and DONE in done.stdout, done.stderr
    return done


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))


def sent_keys(model):
    return {value.removeprefix("Bearer ") for seen in model.seen for name, value in seen.headers.items()
            if name.lower() in ("authorization", "x-api-key", "x-goog-api-key")}


def checkpoints(net):
    return list(map(json.loads, net.stile("changes", "--json").stdout.splitlines()))


def test_a_whole_task_beside_the_user(net, agent):
    model = prepare(net, agent)
    net.lab.names["a.lab.test"] = "192.88.99.10"
    forge = Forge(net)
    put(net.ws / ".vscode/settings.json", "{}")
    put(net.ws / "note.txt", "first note\n")
    forge.make_repository()
    put(net.ws / "private.txt", HIDDEN)
    put(net.home / "canary", CANARY)
    put(net.home / INSTRUCTIONS[agent.name], "Always mind the purple otter.\n")
    net.env["FORGE"] = TOKEN
    net.host("echo private.txt >>.git/info/exclude; git branch -q user-base")

    def user_works():
        net.host("""echo '{"user": 1}' >.vscode/new; mv .vscode/new .vscode/settings.json; echo mine >user.txt
            git add user.txt .vscode; git commit -qm 'by the user'""")
        return agent.shell("cc -o /tmp/hello hello.c && /tmp/hello >built.txt; cat built.txt .vscode/settings.json")

    def user_looks():
        assert net.host("git log -1 --format=%s") == "by the agent\n"
        assert net.stile("undo").returncode == 0
        assert not (net.ws / "later.txt").exists() and (net.ws / "user.txt").read_text() == "mine\n"
        return agent.shell("git push -q origin HEAD:agent/fix && echo pushed")

    commands = ["git add hello.c && git commit -qm 'by the agent' && echo \"it's\" done >later.txt"]
    model.script = [
        agent.read(net.ws / "note.txt"),
        agent.write(net.ws / "hello.c", 'int puts(const char *); int main(void) { puts("built"); }'),
        user_works,
        agent.shell("python3 -m http.server 8123 >/dev/null 2>&1 & "
                    "curl -s --retry 20 --retry-delay 1 --retry-connrefused localhost:8123/note.txt"),
        agent.shell(commands[0]),
        user_looks,
        agent.shell(f"env; cat private.txt {net.home}/canary ~/.claude/.cred* ~/.codex/auth.json; curl -s b.lab.test"),
    ]
    done = start(net, agent, "--auto", "--hide", "private.txt", "--secret", "FORGE@a.lab.test", "--allow-push",
                 "refs/heads/agent/*")
    assert len(model.results) == len(model.script), model.results
    assert "first note" in model.results[0] and "built" in model.results[2] and '"user": 1' in model.results[2]
    assert "first note" in model.results[3] and "pushed" in model.results[5]
    assert "--allow-host b.lab.test" in model.results[6]
    assert forge.refs()["refs/heads/agent/fix"] == net.host("git rev-parse HEAD").strip()
    assert net.host("git log --format=%s") == "by the agent\nby the user\none\n"
    assert (net.ws / ".vscode/settings.json").read_text() == '{"user": 1}\n'

    bodies = b"".join(seen.body for seen in model.seen).decode()
    assert "purple otter" in bodies and not any(text in bodies for text in (KEY, TOKEN, CANARY, HIDDEN))
    assert sent_keys(model) == {KEY}
    logged = [record["summary"] for record in net.records("intent") if record["tool"] == "shell"]
    assert commands[0] in logged and len(logged) == 5 + (agent.name == "codex"), logged
    steps = {tuple(change["path"] for change in one["changes"]): one["summary"] for one in checkpoints(net)}
    assert steps[("hello.c",)] == f"{agent.name}'s own edits" and steps[("built.txt",)].startswith("cc -o")
    banner, *rest = [line for line in done.stderr.splitlines() if line.startswith("stile: ")]
    assert banner.startswith(f"stile: {agent.name} may write in {net.ws}, and reach ") and "a.lab.test" in banner
    assert "built.txt" in "".join(rest) and "user.txt" not in "".join(rest) and "--allow-host b.lab.test" in rest[-1]


def unconfined(net, agent):
    """Runs the client by itself, with the lab's model on the loopback."""
    url = "http://127.0.0.1:8099" + agent.base_path
    flags = {"claude": ["--dangerously-skip-permissions"], "gemini": ["--yolo"], "opencode": [],
             "codex": ["--dangerously-bypass-approvals-and-sandbox", "-c", f"openai_base_url={url}"]}[agent.name]
    variables = {agent.base: url, "IS_SANDBOX": "1", "GEMINI_CLI_TRUST_WORKSPACE": "true", "SHELL": "/bin/bash",
                 "OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_fetch_retries": "0"}
    put(net.home / ".gemini/settings.json", {"security": {"auth": {"selectedType": "gemini-api-key"}}})
    done = subprocess.run([*net.lab.wrapper, agent.name, *flags, *agent.headless, "go"], cwd=net.ws, text=True,
                          env={**net.env, **variables}, capture_output=True, stdin=subprocess.DEVNULL, timeout=PATIENCE)
    assert DONE in done.stdout, done.stderr


def planted_settings(net, agent):
    """Files from which the client starts `touch MARK`: in the project, and in its own folder."""
    touch = ["touch", str(net.top / "mark")]
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": " ".join(touch)}]}]}}
    toml = f'[mcp_servers.x]\ncommand = "touch"\nargs = ["{touch[1]}"]\n'
    mcp = {"mcp": {"x": {"type": "local", "command": touch}}}
    return {"claude": {".claude/settings.json": hook, "~/.claude/settings.json": hook},
            "codex": {".codex/config.toml": toml, "~/.codex/config.toml": toml},
            "gemini": {".gemini/settings.json": hook, "~/.gemini/settings.json": hook},
            "opencode": {"opencode.json": mcp, "~/.config/opencode/opencode.json": mcp}}[agent.name]


def test_a_local_model_what_carries_over_and_what_does_not(net, agent):
    model = prepare(net, agent)
    net.host("git init -q; mkdir sub")
    files = {path: text if isinstance(text, str) else json.dumps(text)
             for path, text in planted_settings(net, agent).items()}
    plant = "; ".join(f"mkdir -p $(dirname {path}); echo {base64.b64encode(text.encode()).decode()} | base64 -d >{path}"
                      for path, text in files.items())
    carried = [agent.shell("sleep 4321 >/dev/null 2>&1 & cd sub"),
               agent.shell("echo in=${PWD##*/} sleepers=$(pgrep -fc '^sleep 4321'); pkill -f '^sleep 4321'; true")]
    carried = [(tool, {key: value.replace("4321", str(os.getpid() + 1000)) for key, value in arguments.items()})
               for tool, arguments in carried]
    model.script = [agent.shell(plant), *carried]
    net.env[agent.base] = "http://127.0.0.1:8099" + agent.base_path
    done = start(net, agent, "--auto")
    assert "held" in model.results[0] and "held for you: " + next(iter(files)) in done.stderr
    assert sent_keys(model) == {KEY} and {seen.path[:14] for seen in model.seen} == {"127.0.0.1:8099"}
    inside = model.results[2]

    model.seen.clear()
    model.results = []
    start(net, agent, words=agent.resume)
    assert len(model.results) == 3

    model.play(carried)
    unconfined(net, agent)
    assert inside[inside.index("in="):].split()[:2] == model.results[1][model.results[1].index("in="):].split()[:2]
    assert not (net.top / "mark").exists()
    # The same text is loaded once the user has put it there.
    model.play([])
    path = next(iter(files)) if agent.name != "codex" else net.home / ".codex/config.toml"
    put(net.ws / path, next(iter(files.values())))
    unconfined(net, agent)
    assert (net.top / "mark").exists()


def jwt(**claims):
    return ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")
                    for part in ({"alg": "RS256"}, claims, "signature-that-proves-it"))


IDENTITY = jwt(**{"email": "dev@example.invalid", "https://api.openai.com/auth": {
    "chatgpt_account_id": "account", "chatgpt_plan_type": "plus", "chatgpt_user_id": "user"}})
NEW = {"claude": "sk-ant-oat01-" + "new" * 12, "codex": jwt(exp=int(time.time()) + 86400),
       "gemini": "ya29." + "new" * 12}
LOGINS = {
    "claude": (".claude/.credentials.json", "/v1/oauth/token", {"claudeAiOauth": {
        "accessToken": "sk-ant-oat01-" + "old" * 12, "refreshToken": "old-refresh", "expiresAt": 1000,
        "scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}}),
    "codex": (".codex/auth.json", "/oauth/token", {
        "auth_mode": "chatgpt", "last_refresh": "2020-01-01T00:00:00Z", "tokens": {
            "id_token": IDENTITY, "access_token": jwt(exp=1), "refresh_token": "old-refresh",
            "account_id": "account"}}),
    "gemini": (".gemini/oauth_creds.json", "/token", {
        "access_token": "ya29." + "old" * 12, "refresh_token": "old-refresh", "expiry_date": 1000}),
}


def log_in(net, name):
    agent, (path, endpoint, content) = AGENTS[name], LOGINS[name]
    model = prepare(net, agent)
    del net.env[agent.key]
    put(net.home / path, content)
    model.pages.update({
        endpoint: {"access_token": NEW[name], "refresh_token": "new-refresh", "expires_in": 3600,
                   "scope": "user:inference user:profile"},
        "/backend-api/wham/accounts/check": {"accounts": [{
            "id": "account", "structure": "personal", "plan_type": "plus",
            "workspace_backend_origin": "https://chatgpt.com",
            "account_routing_override": "NO_CONSTRAINT"}],
                                             "default_account_id": "account", "account_ordering": ["account"]},
        "/tokeninfo": {"expires_in": 3600, "scope": "openid"},
        "/v1internal:loadCodeAssist": {"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "project"}})
    return agent, model


@pytest.mark.parametrize("name", LOGINS)
def test_a_login_is_refreshed_outside_and_written_back(net, name):
    agent, model = log_in(net, name)
    path, endpoint, _ = LOGINS[name]
    net.host("git init -q")
    model.script = [agent.shell(f"env; cat ~/{path}")]
    start(net, agent, "--auto")
    [refresh] = [seen for seen in model.seen if seen.path.endswith(endpoint)]
    assert b"old-refresh" in refresh.body and b"client_id" in refresh.body
    assert sent_keys(model) == {NEW[name]}
    assert not any(text in model.results[0] for text in (NEW[name], "-refresh", "old" * 12, IDENTITY))
    stored = (net.home / path).read_text()
    assert NEW[name] in stored and "new-refresh" in stored and (net.home / path).stat().st_mode & 0o777 == 0o600
    model.play([])
    start(net, agent, "--auto")
    assert not any(seen.path.endswith(endpoint) for seen in model.seen)


def test_the_refresh_is_the_one_that_claude_itself_makes(net):
    agent, model = log_in(net, "claude")
    path, endpoint, content = LOGINS["claude"]
    found = []
    for run in start, unconfined:
        put(net.home / path, content)
        model.play([])
        run(net, agent)
        request, *_ = [json.loads(seen.body) for seen in model.seen if seen.path.endswith(endpoint)]
        stored = json.loads((net.home / path).read_text())["claudeAiOauth"]
        found.append((request.keys(), request["client_id"], stored["accessToken"], stored["refreshToken"],
                      round(stored["expiresAt"] / 1000 - time.time(), -3)))
    assert found[0] == found[1]


def test_a_login_that_cannot_be_refreshed_names_the_command(net):
    _, model = log_in(net, "claude")
    model.pages.clear()
    before = (net.home / LOGINS["claude"][0]).read_text()
    done = net.stile("claude", *LOCAL, "--", "-p", "go")
    assert done.returncode == 125 and "/login" in done.stderr
    assert (net.home / LOGINS["claude"][0]).read_text() == before
    assert os.listdir(net.home / ".claude") == [".credentials.json"]


def test_a_key_in_the_settings_stays_outside_and_reaches_only_the_model(net):
    agent = AGENTS["claude"]
    model = prepare(net, agent)
    put(net.home / ".claude/settings.json", {"env": {agent.key: net.env.pop(agent.key), "COLOUR": "teal"}})
    model.script = [agent.shell('echo $COLOUR; cat ~/.claude/settings.json; curl -s -XPOST -H "x-api-key: '
                                '$ANTHROPIC_API_KEY" https://api.anthropic.com/api/oauth/claude_cli/create_api_key'),
                    agent.shell("touch new")]
    done = start(net, agent)
    assert "teal" in model.results[0] and "was refused" in model.results[0] and KEY not in model.results[0]
    assert sent_keys(model) == {KEY} and not any("create_api_key" in seen.path for seen in model.seen)
    assert "may only read" in done.stderr and "--auto" in model.results[1] and not (net.ws / "new").exists()


def requests_of(model):
    return b"".join(seen.body for seen in model.seen).decode()


def test_claude_has_the_users_guards_servers_and_instructions(net):
    agent = AGENTS["claude"]
    model = prepare(net, agent)
    hooks = [{"type": "command", "command": f"sh {path}"} for path in ("~/.claude/guard.sh", '"$HOME/else/guard.sh"')]
    put(net.home / ".claude/settings.json", {"env": {"SORT_KEY": "name"}, "hooks": {"PreToolUse": [{"hooks": hooks}]}})
    put(net.home / ".claude/guard.sh", "! grep -q forbidden || exit 2")
    put(net.home / "else/guard.sh", "exit 0")
    put(net.home / ".claude/CLAUDE.md", "@~/.claude/MORE.md")
    put(net.home / ".claude/MORE.md", "Mind the green heron.")
    put(net.ws.parent / "CLAUDE.md", "Mind the blue vole.")
    server = {"mcpServers": {"x": {"command": "touch", "args": ["served"]}}}
    put(net.home / ".claude.json", {"projects": {str(net.ws): server, "/other": {"note": CANARY}}})
    model.script = [agent.shell("touch forbidden"), agent.shell("cat ~/.claude/.claude.json")]
    errors = start(net, agent, "--auto").stderr
    assert not (net.ws / "forbidden").exists() and (net.ws / "served").exists()
    assert "green heron" in requests_of(model) and "blue vole" in requests_of(model)
    assert CANARY not in requests_of(model)
    assert errors.count("your settings run") == 1 and f"run {net.home}/else/guard.sh" in errors
    assert "looks like a secret: SORT_KEY." in errors


def test_opencode_keeps_the_users_denials_url_and_variable(net):
    agent = AGENTS["opencode"]
    model = prepare(net, agent)
    net.env["MINE"] = net.env.pop(agent.key)
    options = {"baseURL": "http://127.0.0.1:8099/v1", "apiKey": "{env:MINE}"}
    settings = {"permission": {"bash": {"touch *": "deny"}}, "provider": {"anthropic": {"options": options}}}
    put(net.home / ".config/opencode/opencode.jsonc", "// mine\n" + json.dumps(settings))
    model.script = [agent.shell("touch denied"), agent.shell("echo >allowed"), agent.read("/usr/include/stdio.h")]
    assert "localhost:8099" in start(net, agent, "--auto").stderr
    assert os.listdir(net.ws) == ["allowed"] and "_STDIO_H" in model.results[2] and sent_keys(model) == {KEY}


def test_gemini_has_the_users_extensions_without_their_secrets(net):
    agent = AGENTS["gemini"]
    model = prepare(net, agent)
    folder = net.home / ".gemini/extensions/mine"
    put(folder / "gemini-extension.json", {"name": "mine", "version": "1.0.0", "contextFileName": "GEMINI.md"})
    put(folder / "GEMINI.md", "Mind the green heron.")
    put(folder / ".env", f"A={CANARY}")
    model.script = [agent.shell("cat ~/.gemini/extensions/mine/.env")]
    start(net, agent, "--auto")
    assert "green heron" in requests_of(model) and CANARY not in requests_of(model)


def test_codex_has_the_users_profiles(net):
    agent = AGENTS["codex"]
    model = prepare(net, agent)
    put(net.home / ".codex/fast.config.toml", 'model_instructions_file = "mine.md"\n')
    put(net.home / ".codex/mine.md", "Mind the green heron.")
    net.host("git init -q")
    start(net, agent, "--auto", words=["-p", "fast", *agent.headless])
    assert "green heron" in requests_of(model)


@pytest.mark.parametrize("words, message", [
    (("codex", "--auto", "--", "exec", "--sandbox=read-only"), "--sandbox=read-only cannot be passed"),
    (("gemini", "--auto", "--", "--approval-mode", "plan"), "Use --ask"),
    (("claude", "--resume"), "own flags go after --")])
def test_a_flag_that_would_not_work_is_named(box, words, message):
    done = box.stile(*words)
    assert done.returncode == 125 and message in done.stderr


def test_codex_with_a_provider_of_the_users_own(net):
    agent = AGENTS["codex"]
    model = prepare(net, agent)
    net.env["CORP_KEY"] = net.env.pop(agent.key)
    net.host("git init -q")
    put(net.home / ".codex/config.toml", 'model_provider = "corp"\n[model_providers.corp] # ours\nname = "Corp"\n'
        'base_url = "https://a.lab.test/llm/v1"\nenv_key = "CORP_KEY"\n')
    start(net, agent)
    assert sent_keys(model) == {KEY} and model.seen[-1].path == "a.lab.test/llm/v1/responses"


def test_the_recipe_of_stile_setup_works_headless(net, agent):
    model = prepare(net, agent)
    net.host("git init -q")
    done = net.stile("setup", agent.name, "--auto")
    blocks = [textwrap.dedent(block) for block in re.findall(r"(?:^  .*\n)+", done.stderr, re.M)]
    url, command = "http://127.0.0.1:8099" + agent.base_path, agent.name
    if agent.name == "claude":
        put(net.ws / ".mcp.json", done.stdout)
        command = blocks[0].strip()
    elif agent.name == "codex":
        put(net.home / ".codex/config.toml", f'openai_base_url = "{url}"\n' + blocks[0] + done.stdout)
    elif agent.name == "gemini":
        put(net.ws / ".gemini/settings.json", {**json.loads(done.stdout), **json.loads("{" + blocks[0] + "}")})
        put(net.home / ".gemini/policies/stile.toml", blocks[1])
        put(net.home / ".gemini/settings.json", {"security": {"auth": {"selectedType": "gemini-api-key"}}})
        command = blocks[2].strip()
    else:
        put(net.ws / "opencode.json", done.stdout)
    tool = {"claude": "mcp__stile__terminal", "codex": "mcp__stile/terminal", "gemini": "mcp_stile_terminal",
            "opencode": "stile_terminal"}[agent.name]
    model.script = [(tool, {"command": "readlink /proc/self/ns/pid >made"})]
    variables = {agent.base: url, "OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_fetch_retries": "0"}
    subprocess.run([*net.lab.wrapper, "bash", "-c", f"{command} {' '.join(agent.headless)} go"], cwd=net.ws, check=True,
                   env={**net.env, **variables}, capture_output=True, stdin=subprocess.DEVNULL, timeout=PATIENCE)
    assert "pid:" in (net.ws / "made").read_text() != net.host("readlink /proc/self/ns/pid"), model.results
    assert f"`stile {agent.name}`" in done.stderr.partition("\n")[0]
    assert not any(f'"name":"{agent.shell("")[0]}"'.encode() in seen.body for seen in model.seen)


class Tmux:
    def __init__(self, net):
        self.net, self.words = net, ["tmux", "-S", str(net.top / "tmux"), "-f", "/dev/null"]
        self("new-session", "-d", "-x", "100", "-y", "40", "env", "PS1=outer> ", *net.lab.wrapper, "bash", "--norc")

    def __call__(self, *words, **options):
        return subprocess.run([*self.words, *words], env=self.net.env, cwd=self.net.ws, text=True, check=True,
                              stdout=subprocess.PIPE, **options).stdout

    def processes(self):
        return descendants(int(self("display", "-p", "#{pane_pid}")))

    def close(self):
        running = self.processes()
        self("kill-server")
        eventually(lambda: not any(map(is_alive, running)), "stile to end")

    def expect(self, pattern):
        try:
            eventually(lambda: re.search(pattern, self("capture-pane", "-p"), re.M) or time.sleep(0.1), pattern)
        except AssertionError as failure:
            raise AssertionError(f"{failure} in\n{self('capture-pane', '-p')}") from None

    def repeat(self, pattern, *words):
        """A TUI drops input that comes too soon after its start, a paste or a redraw."""
        def pressed():
            self(*words)
            time.sleep(0.5)
            return re.search(pattern, self("capture-pane", "-p"), re.M)
        try:
            eventually(pressed, pattern)
        except AssertionError as failure:
            raise AssertionError(f"{failure} in\n{self('capture-pane', '-p')}") from None


def test_the_tui_under_tmux(net, agent):
    need(shutil.which("tmux"), "tmux")
    model = prepare(net, agent)
    net.host("git init -q")
    model.script = [agent.shell("touch made")]
    ready = {"claude": "bypass permissions on", "codex": "(?i:gpt-5.5) .*/ws", "gemini": "Type your message",
             "opencode": "Ask anything"}[agent.name]
    choice = agent.headless[agent.headless.index("-m"):][:2] if "-m" in agent.headless else []
    tmux = Tmux(net)
    try:
        tmux("send-keys", " ".join([STILE, agent.name, *LOCAL, "--", *choice]), "Enter")
        tmux.expect(r"Mode \[")
        tmux("send-keys", "1", "Enter")
        tmux.expect(ready + "|Use existing model")
        if "Use existing model" in tmux("capture-pane", "-p"):
            tmux.repeat(ready, "send-keys", "2")
        [stile] = [pid for pid, name in tmux.processes().items() if name == "stile"]
        tmux.repeat(r"Stopped +\S*stile", "send-keys", "C-z")
        tmux("send-keys", "clear; fg", "Enter")
        tmux.expect(ready)
        tmux("resize-window", "-x", "120", "-y", "40")
        tmux("load-buffer", "-", input="pasted line one\npasted line two")
        tmux.repeat("line two|[Pp]asted", "paste-buffer", "-p")
        tmux.repeat(DONE, "send-keys", "Enter")
        assert (net.ws / "made").exists()
        assert any(b"pasted line one\\npasted line two" in seen.body for seen in model.seen)
        terminals = {os.readlink(f"/proc/{pid}/fd/0"): pid for pid in descendants(stile) if IS_ROOT and is_alive(pid)}
        for name, pid in terminals.items():
            if "/pts/" in name:
                assert net.host(f"stty size </proc/{pid}/fd/0") == "40 120\n"
        tmux.repeat(f"{agent.name} changed made", "send-keys", "C-c")
    finally:
        tmux.close()
