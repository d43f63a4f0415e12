"""Real clients work through the gate, with no proxy settings."""
import base64
import hashlib
import json
import os
import shutil
import subprocess

import pytest

from harness import IN_GUEST, beneath, need, program
from networked import net_fixture, python, read_all  # noqa: F401

ALLOW = ("--auto", "--allow-host", "a.lab.test")


@pytest.fixture
def pages(net):
    """What https://a.lab.test serves. Its certificate is ca.pem in the workspace."""
    served = {"/": b"hello\n"}
    net.lab.http(443, served, tls=True)
    shutil.copy(net.lab.certificate, net.ws / "ca.pem")
    return served


@pytest.fixture
def live_patching():
    """For a client that patches its running code, which the guest survives only on one CPU: see docs/limits.md."""
    allowed = os.sched_getaffinity(0)
    if IN_GUEST:
        os.sched_setaffinity(0, {min(allowed)})
    yield
    os.sched_setaffinity(0, allowed)


def need_program(name):
    need(shutil.which(name, path="/usr/local/bin:/usr/bin:/bin"), name)


def test_curl(net, pages):
    assert net.out("! env | grep -i proxy && curl -sS --cacert ca.pem https://a.lab.test/", *ALLOW) == "hello\n"


def test_python(net, pages):
    script = python("""
        import urllib.request
        print(urllib.request.urlopen("https://a.lab.test/", context=ssl.create_default_context(cafile="ca.pem")).read())
    """)
    assert net.out(script, *ALLOW) == "b'hello\\n'\n"


def test_a_lookup_that_insists_on_a_configured_address(net):
    assert "a.lab.test" in net.out("getent ahostsv4 a.lab.test", *ALLOW)


def test_git(net, pages):
    net.host("git init -q ../origin; cd ../origin; echo text >file; git add .; git commit -qm one;"
             "git update-server-info")
    origin = net.top / "origin/.git"
    pages.update({f"/r/{path.relative_to(origin)}": path.read_bytes() for path in beneath(origin) if path.is_file()})
    script = "git -c http.sslCAInfo=$PWD/ca.pem clone -q https://a.lab.test/r /tmp/copy && cat /tmp/copy/file"
    assert net.out(script, *ALLOW) == "text\n"


def test_node_fetch(net, pages, live_patching):
    need_program("node")
    script = "fetch('https://a.lab.test/').then(r => r.text()).then(t => process.stdout.write(t))"
    assert net.out(f'NODE_EXTRA_CA_CERTS=ca.pem node -e "{script}"', *ALLOW) == "hello\n"


def test_npm_install(net, pages, live_patching):
    need_program("npm")
    manifest = {"name": "tiny", "version": "1.0.0"}
    package = net.top / "package"
    package.mkdir()
    (package / "package.json").write_text(json.dumps(manifest))
    (package / "index.js").write_text("installed\n")
    pages["/tiny.tgz"] = subprocess.run(["tar", "cz", "package"], cwd=net.top, capture_output=True, check=True).stdout
    digest = base64.b64encode(hashlib.sha512(pages["/tiny.tgz"]).digest()).decode()
    version = {**manifest, "dist": {"tarball": "https://a.lab.test/tiny.tgz", "integrity": f"sha512-{digest}"}}
    pages["/tiny"] = json.dumps(
        {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}).encode()
    (net.ws / "package.json").write_text('{"dependencies": {"tiny": "1"}}')
    (net.ws / ".npmrc").write_text("registry=https://a.lab.test/\ncafile=ca.pem\n")
    done = net.stile("run", *ALLOW, "--", "npm", "install")
    assert done.returncode == 0, done.stderr
    assert (net.ws / "node_modules/tiny/index.js").read_text() == "installed\n"


def test_java(net, pages, live_patching):
    need_program("javac")
    (net.ws / "Get.java").write_text("""class Get { public static void main(String[] arguments) throws Exception {
        new java.net.URL("https://a.lab.test/").openStream().transferTo(System.out); } }""")
    net.host("keytool -importcert -noprompt -file ca.pem -keystore trust -storepass secret")
    trust = "-Djavax.net.ssl.trustStore=trust -Djavax.net.ssl.trustStorePassword=secret"
    assert net.out(f"java {trust} Get.java", *ALLOW) == "hello\n"


@pytest.mark.parametrize("port", [22, 443, 2222])
def test_ssh(net, port):
    need_program("ssh")
    try:
        import paramiko
    except ImportError:
        need(False, "python3-paramiko")

    class Server(paramiko.ServerInterface):
        def check_auth_none(self, username):
            return paramiko.AUTH_SUCCESSFUL

        def check_channel_request(self, kind, number):
            return paramiko.OPEN_SUCCEEDED

        def check_channel_exec_request(self, channel, command):
            return True

    def shout(stream):
        with paramiko.Transport(stream) as transport:
            transport.add_server_key(paramiko.ECDSAKey.generate())
            transport.start_server(server=Server())
            with transport.accept() as channel:
                channel.sendall(read_all(channel).upper())
                channel.send_exit_status(0)
            transport.join()

    net.lab.serve(port, shout)
    script = f"echo hello | ssh -o BatchMode=yes -o StrictHostKeyChecking=no -p {port} a.lab.test shout"
    assert net.out(script, "--auto", "--allow-host", f"a.lab.test:{port}") == "HELLO\n"


@pytest.mark.parametrize("direction", ["down", "up"])
def test_a_static_binary(net, direction):
    shutil.copy(program("stream"), net.ws)
    with subprocess.Popen([program("stream"), "serve"], stdin=net.lab.listen(873)) as server:
        try:
            output = net.out(f"./stream {direction} 32 a.lab.test 873", "--auto", "--allow-host", "a.lab.test:873")
        finally:
            server.kill()
    assert int(output.split()[0]) == 32 << 20
