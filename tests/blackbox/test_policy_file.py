"""Policy files: strict, layered, and only tightened by a workspace's own."""
import json

import jsonschema
import pytest

from harness import SOURCE


def refusal(box, *flags):
    done = box.stile("run", "--auto", *flags, "touch", "marker")
    assert done.returncode == 125 and not (box.ws / "marker").exists()
    return done.stderr


@pytest.mark.parametrize("content, place", [
    (b"", "empty"), (b" \r\n", "empty"), (b"[]", "object"), (b"{}", "version"), (b'{"version": 2}', "newer"),
    (b'{"version": "1"}', "version"), (b'{"version": 1,\n"hide": ["a",]}', "policy.json:2:"),
    (b'{"version": 1, "hied": ["a"]}', '"hied"'), (b'{"version": 1, "hide": "a"}', "hide: must be a list"),
    (b'{"version": 1, "hide": ["a", 3]}', "hide[1]"), (b'{"version": 1, "hide": [], "hide": []}', "duplicate"),
    (b'{"version": 1, "memory": "lots"}', "memory"), (b'{"version": 1, "memory": 512}', "counts bytes"),
    (b'{"version": 1, "mode": "yolo"}', "safe, ask, auto"), (b'{"version": 1, "no_network": "yes"}', "true or false"),
    (b'{"version": 1, "tasks": -1}', "tasks"), (b'{"version": 1, "grant": ["gpu"]}', "reserved"),
    (b'{"version": 1, "search": {"x": 1}}', "search.x"), ('{"version": 1}'.encode("utf-16"), "UTF-8"),
    (b'{"version": 1, "hide": ["\\u0000"]}', "policy.json:1:"), (b"[" * 100_000, "depth"),
], ids=lambda value: str(value)[:30])
def test_a_bad_file_stops_the_run_and_names_the_place(box, content, place):
    path = box.top / "policy.json"
    path.write_bytes(content)
    message = refusal(box, "--policy", path)
    assert str(path) in message and place in message


def test_a_missing_file_stops_the_run(box):
    assert "nowhere.json" in refusal(box, "--policy", "nowhere.json")
    (box.ws / ".stile.json").symlink_to("gone")
    assert ".stile.json" in refusal(box)


def test_a_bom_and_crlf_are_fine(box):
    path = box.top / "policy.json"
    path.write_bytes(b'\xef\xbb\xbf{\r\n"version": 1,\r\n"env": ["A=b"], "memory": "512mb"\r\n}\r\n')
    assert box.out("echo $A", "--policy", path) == "b\n"


def test_the_users_file_then_policy_then_flags(box):
    own = box.home / ".config/stile/policy.json"
    own.parent.mkdir(parents=True)
    own.write_text(json.dumps({"version": 1, "env": ["A=user", "B=user", "C=user"]}))
    assert box.out("echo $A $B $C", "--env", "C=flag", *box.policy(env=["B=file", "C=file"])) == "user file flag\n"


def local(box, **settings):
    (box.ws / ".stile.json").write_text(json.dumps({"version": 1, **settings}))


@pytest.mark.parametrize("key, value", [
    ("read", ["/srv"]), ("add_dir", ["/srv"]), ("env", ["TOKEN"]), ("grant", ["git:write"]), ("waive", ["cgroup"]),
    ("allow_host", ["a.example"]), ("open_network", True), ("no_network", False), ("checkpoint", False), ("web", True),
])
def test_a_workspaces_own_file_cannot_widen(box, key, value):
    local(box, **{key: value})
    assert f"{key}: a workspace's own policy can only tighten" in refusal(box)


def test_a_workspaces_own_file_sets_ceilings(box):
    local(box, mode="auto", nofile=200)
    assert box.run("touch made")["status"] == "denied"
    assert box.out("ulimit -n") == "200\n" and box.out("ulimit -n", "--nofile", "100") == "100\n"
    local(box, mode="safe")
    assert box.run("touch made", "--auto")["status"] == "denied"
    box.host("mkdir -p a/b c")
    local(box, writable=["a", "c"])
    box.run("touch top a/no a/b/yes c/no", "--auto", "--writable", "a/b")
    assert box.host("find . -type f ! -name .stile.json") == "./a/b/yes\n"


def test_a_workspaces_own_file_cannot_widen_through_a_link(box):
    box.host("mkdir a b; ln -s ../b a/link")
    local(box, writable=["a/link"])
    assert "leads out of what the operator lets be written" in refusal(box, "--writable", "a")


@pytest.mark.parametrize("prefix, code", [("git\u00a0push", "00A0"), ("rm \u2013rf", "2013"), ("git push\r", "000D"),
                                          (["git", "\u200bpush"], "200B")])
def test_a_pasted_prefix_that_would_never_match_is_refused(box, prefix, code):
    rules = box.policy(rules=[{"prefix": prefix, "decision": "deny"}])
    assert f"rules[0].prefix: holds U+{code}" in refusal(box, *rules)


def test_a_loaded_file_in_the_workspace_is_protected(box):
    (box.ws / "policy.json").write_text('{"version": 1}')
    box.run("echo x >policy.json; rm policy.json", "--auto", "--policy", "policy.json")
    assert (box.ws / "policy.json").read_text() == '{"version": 1}'


def test_patterns_that_no_mount_can_enforce_are_refused(box):
    assert "pattern" in refusal(box, "--hide", "*.pem") and "pattern" in refusal(box, "--read", "/srv/*")
    assert "pattern" in refusal(box, "--hide", ".env.{local,test}")


def test_the_published_schema_is_the_programs(box):
    schema = json.loads(box.stile("schema").stdout)
    assert schema == json.loads((SOURCE / "docs/policy.schema.json").read_text())
    jsonschema.validate(json.loads((SOURCE / "tests/fuzz/seeds/policy/everything.json").read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"version": 1, "hied": []}, schema)
