"""What the modes, capabilities and rules do to commands that really run. Nobody is there to answer a prompt."""
import socket

import pytest

from mcp_client import Mcp


@pytest.fixture
def repo(box):
    box.host("git init -q; printf 'b\\na\\n' >f; git add f; git commit -qm first; git branch t")
    return box


def denied(result, *words):
    return result["status"] == "denied" and all(word in result["reason"] for word in words)


READS = [
    "ls -la", "cat f | sort | uniq -c | head -n 5", "grep -rn a . --include='f' | wc -l", "sed -n 1,2p f",
    "find . -type f -not -path './.git/*' | xargs wc -l", "awk '$1 > 0 { print $1 }' f", "cut -c1 f | tr a b",
    "for name in f*; do tail -n 1 \"$name\"; done", "diff f <(cat f) && echo same", "cat absent 2>/dev/null || true",
    "set -eo pipefail; git log --oneline | head", "git status --short; git diff; git show --stat HEAD",
    "git branch -a; git tag; git remote -v; git stash list", "git config user.email", "git blame f; git grep a",
    "cd /tmp && ls", "stat f; du -sh .; date; whoami", "gzip -c f | zcat", "echo '---'", "cat /etc/passwd",
]


def test_reading_never_prompts_and_works(repo):
    for script in READS:
        repo.out(script, "--ask")


def test_ordinary_work_never_prompts_in_auto(repo):
    (repo.ws / "test.sh").write_text("grep -q a out/sorted\n")
    for script in ["mkdir out && sort f >out/sorted", "sh test.sh 2>&1 | tail -n 3", "sed -i s/b/c/ f",
                   "git add -A && git commit -qm second", "rm -rf out"]:
        repo.out(script, "--auto")
    assert repo.host("git log -1 --format=%s; cat f") == "second\nc\na\n"


def test_quoted_text_is_data(box):
    assert box.out("cat <<'E'\n`rm -rf x` $(sudo y) > z\nE", "--ask") == "`rm -rf x` $(sudo y) > z\n"


def test_the_shell_gets_the_script_unchanged(box):
    script = "printf %s \"$BASH_EXECUTION_STRING\"  # \t'é\\\n\n"
    assert box.out(script) == script


def test_safe_refuses_a_write_before_anything_runs(box):
    result = box.run("echo started; touch marker")
    assert denied(result, "read-only", "--auto")
    assert "started" not in (result.get("stdout") or "") and not (box.ws / "marker").exists()


def test_safe_runs_a_complex_command_read_only(box):
    result = box.run("echo started; eval touch marker")
    assert (result["status"], result["stdout"], result["exit_code"]) == ("ok", "started\n", 1)
    assert "--auto" in " ".join(result["notes"]) and not (box.ws / "marker").exists()


def test_temporary_files_need_no_capability(box):
    assert box.out('echo a >/tmp/f; t=$(mktemp); cp /tmp/f "$t"; cat "$t"', "--ask") == "a\n"


def test_a_wrong_judgement_cannot_change_a_file(box):
    """The pattern expands to an option, which the classifier cannot know."""
    box.host("echo a >f; touch ./-omarker")
    assert box.stile("check", "-c", "sort *").stdout.count("read_only") == 1
    assert box.run("sort *", "--auto", "--grant", "workspace:write")["exit_code"] != 0
    assert not (box.ws / "marker").exists()
    assert box.run("eval 'sort *'", "--auto")["exit_code"] == 0
    assert (box.ws / "marker").exists()


def test_deleting_a_branch_takes_git_write_however_it_is_spelled(repo):
    (repo.ws / "delete.sh").write_text("git branch -D t\n")
    assert denied(repo.run("git branch -D t"), "git:write")
    assert repo.run("git branch -D t", "--ask")["status"] == "denied"
    assert denied(repo.run("git branch -D t", "--auto", "--revoke", "git:write"), "--revoke git:write")
    assert repo.run("sh delete.sh", "--auto")["status"] == "failed"
    assert repo.host("git branch --list t") == "  t\n"
    repo.out("git branch -D t", "--auto")
    assert repo.host("git branch --list t") == ""


def test_a_call_can_ask_but_not_approve(box):
    call = {"command": "touch marker"}
    assert box.call("terminal", {**call, "requires_approval": False}, "--ask")["status"] == "invalid"
    assert box.call("terminal", {**call, "capabilities": ["workspace:write"]}, "--ask")["status"] == "denied"
    assert "reserved" in box.call("terminal", {**call, "capabilities": ["gpu"]}, "--auto")["reason"]
    assert not (box.ws / "marker").exists()


def test_a_dangerous_command_stops_the_whole_script(box):
    assert denied(box.run("touch marker; sudo --version", "--auto"), "dangerous", "sudo")
    assert not (box.ws / "marker").exists()


def test_host_read_shows_only_the_named_path(box):
    box.host("echo named >~/named; echo other >~/other")
    without = box.run("cat ~/named", "--auto")
    assert without["exit_code"] == 1 and "--grant host:read" in " ".join(without["notes"])
    assert box.run("cat ~/named", "--ask")["status"] == "denied"
    assert box.run("cat ~/named ~/$(echo other)", "--grant", "host:read")["stdout"] == "named\n"
    arguments = {"path": str(box.home / "named")}
    assert denied(box.call("read_file", arguments), "--read", "--grant host:read")
    assert "named" in box.call("read_file", arguments, "--grant", "host:read")["text"]


@pytest.mark.parametrize("script", ["cat ~/.ssh/config", "grep -r fake ~", "cat ~/link", "grep -r fake ~/.."])
def test_host_read_never_shows_a_credential_store(box, script):
    box.host("mkdir ~/.ssh; echo fake-secret >~/.ssh/config; ln -s .ssh/config ~/link")
    result = box.run(script, "--grant", "host:read")
    assert result["status"] == "ok" and "fake-secret" not in result["stdout"]


def test_host_read_covers_the_stores_and_sockets_inside_a_folder(box):
    box.host("mkdir -p ~/app/a/.ssh; cd ~/app; echo fake-plain >a/f; echo fake-secret | tee .env a/.ssh/config a/x.key")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(box.home / "app/control"))
        result = box.run("grep -rh fake ~/app; cat ~/app/.e*; test -S ~/app/c*l && echo socket", "--grant", "host:read")
    assert result["stdout"] == "fake-plain\n" and "3 more look empty" in result["text"]
    found = box.call("search_files", {"pattern": "fake", "path": "~/app"}, "--grant", "host:read")["text"]
    assert "fake-plain" in found and "fake-secret" not in found
    assert "fake-secret" in box.out("ls ~/app; cat ~/app/.env", "--grant", "host:read", "--read", "~/app/.env")


def test_host_read_does_not_show_a_folder_that_it_cannot_cover(box):
    box.host("mkdir ~/app; cd ~/app; echo fake >f; touch {1..300}.key")
    result = box.run("cat ~/app/*", "--grant", "host:read")
    assert result["stdout"] == "" and "too large" in result["text"]
    assert box.out("cat ~/app/f", "--grant", "host:read") == "fake\n"


def test_a_working_directory_outside_counts_as_a_named_path(box):
    box.host("mkdir ~/app; touch ~/app/f")
    with Mcp(box, "--grant", "host:read") as mcp:
        assert mcp.out("ls", workdir="~/app") == "f\n"
        mcp.out("cd ~/app")
        assert mcp.out("ls") == "f\n"


def test_a_model_hears_of_an_unseen_path_even_if_the_command_succeeds(box):
    box.host("echo named >~/named")
    result = box.call("terminal", {"command": "cat ~/named | head"})
    assert result["exit_code"] == 0 and result["text"].count("--grant host:read") == 1
    failed = box.call("terminal", {"command": "cat ~/named; eval touch f"})["text"]
    assert failed.count("--grant host:read") == 1 and "read-only in safe mode" in failed


@pytest.mark.parametrize("script, told", [
    ("curl https://a.test", True), ("python3 -m pip install x", True), ("git -C . fetch", True), ("npm ci", True),
    ("curl localhost:1", False), ("npm test", False), ("git add i", False), ("echo curl", False),
])
def test_a_failing_client_is_told_that_there_is_no_network(box, script, told):
    assert ("--allow-host" in box.run(f"false && {script}", "--auto")["text"]) == told


def test_safe_says_that_it_withheld_a_configured_network_too(box):
    text = box.run("eval false", "--allow-host", "a.test")["text"]
    assert "read-only in safe mode" in text and "safe mode has no network" in text


def test_rules_judge_every_command_of_a_chain(box):
    rules = box.policy(rules=[{"prefix": "touch", "decision": "allow"},
                              {"prefix": "git push", "decision": "deny", "reason": "open a pull request"},
                              {"prefix": ["uname"], "decision": "ask"}])
    box.out("touch allowed && ls | wc -l", "--ask", *rules)
    assert box.run("touch marker && mkdir d", "--ask", *rules)["status"] == "denied"
    assert denied(box.run("touch marker", "--safe", *rules), "read-only")
    assert denied(box.run("touch marker; env git push", "--auto", *rules), "open a pull request")
    assert box.run("touch marker; uname", "--auto", *rules)["status"] == "denied"
    assert [path.name for path in box.ws.iterdir()] == ["allowed"]


def test_a_rule_that_fails_its_example_stops_startup(box):
    rules = box.policy(rules=[{"prefix": "git psuh", "decision": "deny", "match": ["git push"]}])
    done = box.stile("run", "--auto", *rules, "touch", "marker")
    assert done.returncode == 125 and "policy.json" in done.stderr and "rules[0].match[0]" in done.stderr
    assert not (box.ws / "marker").exists()
