"""Real clients use a secret with no settings for the broker, and a push moves only the refs that are listed."""
import base64
import gzip
import hashlib
import json
import os
import subprocess
import zipfile

import pytest

from mcp_client import NO, YES
from networked import net_fixture, python  # noqa: F401
from secretlab import BOUND, CURL, TOKEN, forge_fixture  # noqa: F401
from test_network_clients import live_patching, need_program  # noqa: F401

PUSH = (*BOUND, "--allow-push", "refs/heads/agent/*")
# The pattern is in two parts, so that the search does not find its own command line.
SEARCH = (f"grep -rlsaE '{TOKEN[:9]}(){TOKEN[9:]}' /etc /run /tmp /var /dev/shm /proc/[0-9]*/environ "
          "/proc/[0-9]*/cmdline ~ . || true")


def test_git_clones_fetches_and_pushes_and_no_secret_is_found(net, forge):
    forge.make_repository()
    script = f"""set -e; git clone -q https://a.lab.test/team/r.git /tmp/copy; cat /tmp/copy/file; git fetch -q origin
        head -c 3000000 /dev/urandom >large; git add large; git commit -qm two; git push -q origin HEAD:agent/fix
        {SEARCH}"""
    assert net.out(script, *PUSH) == "one\n"
    assert forge.refs()["refs/heads/agent/fix"] == net.host("git rev-parse HEAD").strip()
    assert any(one.headers.get("Transfer-Encoding") == "chunked" for one in forge.seen)
    assert [one["refs"] for one in net.records("broker.request") if "refs" in one] == ["refs/heads/agent/fix"]
    (net.ws / "planted").write_text(TOKEN)
    assert "./planted" in net.out(SEARCH, *PUSH)


@pytest.mark.parametrize("arguments, flags, cause", [
    ("HEAD:main", PUSH, "refs/heads/main, which --allow-push does not list"),
    ("HEAD:agent/a HEAD:main", PUSH, "refs/heads/main"), ("HEAD:refs/tags/agent/v1", PUSH, "refs/tags/agent/v1"),
    ("HEAD:agent/a", BOUND, "--allow-push"), (":old", (*BOUND, "--allow-push", "refs/*"), "--allow-push-delete"),
    ("-o merge_request.auto_merge HEAD:agent/a", PUSH, "push option"),
    ("HEAD:agent/a", (*PUSH, "--revoke", "remote:write"), "--revoke remote:write")])
def test_any_other_push_is_refused_whole(net, forge, arguments, flags, cause):
    forge.make_repository()
    before = forge.refs()
    net.host("head -c 3000000 /dev/urandom >large; git add large; git commit -qm two")
    result = net.run(f"git push origin {arguments}", *flags)
    assert result["exit_code"] != 0 and cause in " ".join(result["notes"]) and forge.refs() == before
    assert "[remote rejected]" in result["stderr"] and all(len(one.body) <= 4 for one in forge.seen)


def test_a_deletion_and_a_harmless_option_can_be_allowed(net, forge):
    forge.make_repository()
    net.out("git push -o ci.skip origin :old", *BOUND, "--allow-push-delete", "refs/heads/old")
    assert list(forge.refs()) == ["refs/heads/main"]


def test_ask_mode_asks_about_the_first_push(net, forge):
    forge.make_repository()
    with net.mcp("--ask", *PUSH[1:], answer=lambda text: NO if "(remote:write)" in text else YES) as mcp:
        mcp.out("git fetch origin")
        assert mcp.call("terminal", command="git push origin HEAD:agent/a")["exit_code"] != 0
    assert "refs/heads/agent/a" in mcp.questions[-1] and "refs/heads/agent/a" not in forge.refs()


def packet(line):
    return b"%04x%s" % (len(line) + 4, line)


def command(name):
    return packet(b"0" * 40 + b" " + b"1" * 40 + b" " + name)


MAIN = command(b"refs/heads/main") + b"0000"


@pytest.mark.parametrize("path, body, header", [
    ("git-receive-pack", MAIN, ""), ("git-receive-p%61ck", MAIN, ""), ("Git-Receive-Pack/", MAIN, ""),
    ("other", MAIN, "Content-Type: application/x-git-receive-pack-request"),
    ("git-receive-pack", command(b"refs/heads/agent/../main") + b"0000", ""),
    ("git-receive-pack", command(b"refs/heads/agent/a\0x") + MAIN, ""), ("git-receive-pack", b"0000" + MAIN, ""),
    ("git-receive-pack", packet(b"push-cert\0") + MAIN, ""), ("git-receive-pack", command(b"refs/heads/agent/a"), ""),
    ("git-receive-pack", gzip.compress(MAIN, mtime=0), "Content-Encoding: gzip"),
    ("git-receive-pack", command(b"refs/heads/agent/a") * 4000 + MAIN, "")], ids=lambda value: str(value)[-20:])
def test_a_push_made_by_hand_is_checked_too(net, forge, path, body, header):
    (net.ws / "body").write_bytes(body)
    url = f"https://a.lab.test/r.git/{path}"
    script = f"{CURL} -o /dev/null -w '%{{http_code}}' -H '{header}' --data-binary @body {url}"
    assert net.out(script, *PUSH) == "403" and forge.seen == []


@pytest.mark.parametrize("source", [
    "import urllib.request as u; print(u.urlopen(u.Request(url, headers=headers)).read().decode())",
    "import requests; print(requests.get(url, headers=headers).text)"])
def test_python(net, forge, source):
    script = python(f"url, headers = 'https://a.lab.test/', {{'Authorization': os.environ['TOKEN']}}\n{source}")
    assert net.out("PATH=/usr/bin " + script, *BOUND) == "ok\n"


def test_pip_installs_a_private_package(net, forge):
    name = "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(net.top / name, "w") as wheel:
        wheel.writestr("tiny.py", "installed\n")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    forge.pages.update({"/simple/tiny/": f'<a href="/{name}">{name}</a>'.encode(),
                        f"/{name}": (net.top / name).read_bytes()})
    script = ("/usr/bin/python3 -m pip install -q --no-compile --disable-pip-version-check -t site "
              f"-i https://me:$TOKEN@a.lab.test/simple tiny && cat site/tiny.py; {SEARCH}")
    assert net.out(script, *BOUND) == "installed\n"


def test_node(net, forge, live_patching):  # noqa: F811
    need_program("node")
    script = "fetch('https://a.lab.test/', {headers: {authorization: process.env.TOKEN}}).then(r => r.text())"
    assert net.out(f'node -e "{script}.then(console.log)"', *BOUND) == "ok\n"


def test_npm_installs_a_private_package(net, forge, live_patching):  # noqa: F811
    need_program("npm")
    manifest = {"name": "@team/tiny", "version": "1.0.0"}
    (net.top / "package").mkdir()
    (net.top / "package/package.json").write_text(json.dumps(manifest))
    (net.top / "package/index.js").write_text("installed\n")
    packed = subprocess.run(["tar", "cz", "package"], cwd=net.top, capture_output=True, check=True).stdout
    digest = base64.b64encode(hashlib.sha512(packed).digest()).decode()
    version = {**manifest, "dist": {"tarball": "https://a.lab.test/tiny.tgz", "integrity": f"sha512-{digest}"}}
    forge.pages.update({"/tiny.tgz": packed, "/@team%2ftiny": json.dumps(
        {**manifest, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}).encode()})
    (net.ws / "package.json").write_text('{"dependencies": {"@team/tiny": "1"}}')
    (net.ws / ".npmrc").write_text("registry=https://a.lab.test/\n//a.lab.test/:_authToken=${TOKEN}\n")
    script = f"npm install --no-audit --silent && cat node_modules/@team/tiny/index.js; {SEARCH}"
    assert net.out(script, *BOUND) == "installed\n"


def test_cargo_fetches_a_private_dependency(net, forge):
    need_program("cargo")
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n[lib]\npath = "file"\n'
    (net.ws / "Cargo.toml").write_text(manifest.format("tiny"))
    forge.make_repository()
    (net.ws / "Cargo.toml").write_text(
        manifest.format("user") + '[dependencies]\ntiny = { git = "https://a.lab.test/team/r.git" }\n')
    assert net.out("cargo fetch -q && cat ~/.cargo/git/checkouts/*/*/file", *BOUND) == "one\n"


def test_go_downloads_a_private_module(net, forge):
    need_program("go")
    with zipfile.ZipFile(net.top / "module.zip", "w") as module:
        module.writestr("corp.test/tiny@v1.0.0/file", "installed\n")
    versions = "/corp.test/tiny/@v/v1.0.0"
    forge.pages.update({versions + ".info": b'{"Version": "v1.0.0"}', versions + ".mod": b"module corp.test/tiny\n",
                        versions + ".zip": (net.top / "module.zip").read_bytes()})
    script = ("export GOPROXY=https://me:$TOKEN@a.lab.test GOSUMDB=off GOPATH=/tmp/go; "
              "go mod download corp.test/tiny@v1.0.0 && cat /tmp/go/pkg/mod/corp.test/*/file")
    assert net.out(script, *BOUND) == "installed\n"


def test_java_also_keeps_the_systems_roots(net, forge, live_patching):  # noqa: F811
    need_program("javac")
    (net.ws / "Get.java").write_text("""class Get { public static void main(String[] arguments) throws Exception {
        var connection = new java.net.URL("https://a.lab.test/").openConnection();
        connection.setRequestProperty("Authorization", System.getenv("TOKEN"));
        connection.getInputStream().transferTo(System.out); } }""")
    result = net.run("java Get.java; keytool -list -cacerts -storepass changeit >list", *BOUND)
    assert (result["stdout"], result["stderr"]) == ("ok", "")
    system = [name for name in os.listdir("/etc/ssl/certs") if name.endswith(".pem")]
    assert (net.ws / "list").read_text().count("trustedCertEntry") > len(system) * 0.9


def test_a_client_that_reads_no_variable(net, forge):
    script = 'env -i curl -sS -H "Authorization: $TOKEN" https://a.lab.test/'
    assert net.out(script, *BOUND) == "ok"
