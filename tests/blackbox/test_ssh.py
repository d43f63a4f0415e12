"""--ssh and --sign-commits, with OpenSSH's own server, agent and client."""
import base64
import os
import struct
import shlex
import subprocess

import pytest

from guarded import TOOLS
from harness import IS_ROOT, eventually, need
from mcp_client import NO, YES
from networked import net_fixture, python  # noqa: F401

SSH = ("--auto", "--ssh", "git@a.lab.test")
LOGIN = "ssh -o BatchMode=yes"


class Operator:
    """An agent with the keys `one` and `two`, and servers that let both log in as git or as admin."""

    def __init__(self, net):
        self.net, self.folder = net, net.home / ".ssh"
        self.folder.mkdir()
        net.env["SSH_AUTH_SOCK"] = str(net.top / "agent")
        self.agent = subprocess.Popen(["ssh-agent", "-D", "-a", net.top / "agent"], stdout=subprocess.DEVNULL)

    def add_keys(self):
        eventually((self.net.top / "agent").exists, "the agent")
        self.net.host("cd ~/.ssh; for key in one two; do ssh-keygen -qt ed25519 -N '' -f $key; ssh-add -q $key; done")

    def serve(self, port=22, name="a.lab.test", kind="ed25519", options=""):
        need(os.access(f"{TOOLS}/sshd", os.X_OK), "sshd from scripts/setup-tools")
        place = self.net.top / f"sshd-{port}"
        self.net.host(f"""mkdir {place}; cd {place}; ssh-keygen -qt {kind} -N '' -f key; cat ~/.ssh/*.pub >allowed
            printf '%s:x:1000:1000::/:/bin/sh\\n' git admin >passwd
            echo "{name} $(cat key.pub)" >>~/.ssh/known_hosts""")
        # As an ordinary user with an account of its own, it needs nothing of this machine's set-up.
        script = (f"mount --bind passwd /etc/passwd; exec unshare --map-user=1000 --map-group=1000 {TOOLS}/sshd -i "
                  f"-f /dev/null -E {place}/log -h {place}/key -o StrictModes=no "
                  f"-o AuthorizedKeysFile={place}/allowed {options}")
        self.net.lab.serve(port, lambda stream: subprocess.run(
            ["unshare", "-rm", "sh", "-ec", script], cwd=place, stdin=stream, stdout=stream, env=self.net.env))

    def key(self, name):
        return (self.folder / f"{name}.pub").read_text().split()[1]


@pytest.fixture(name="operator")
def operator_fixture(net):
    if not IS_ROOT:
        # OpenSSH's programs refuse a user who has no account, as the test user may.
        (net.top / "passwd").write_text(f"me:x:{os.geteuid()}:{os.getegid()}::{net.home}:/bin/sh\n")
        net.lab.mount("--bind", net.top / "passwd", "/etc/passwd")
        plain = net.host
        net.host = lambda script, **options: plain("unshare -r bash -ec " + shlex.quote(script), **options)
    operator = Operator(net)
    try:
        operator.add_keys()
        yield operator
    finally:
        operator.agent.kill()
        operator.agent.wait()


@pytest.mark.parametrize("kind", ["ed25519", "rsa", "ecdsa -b 256", "ecdsa -b 384", "ecdsa -b 521"])
def test_a_login_is_signed_outside(net, operator, kind):
    operator.serve(kind=kind)
    result = net.run(f"{LOGIN} a.lab.test echo in; find ~ -name '.ssh'", *SSH)
    assert (result["stdout"], result["stderr"], result["notes"]) == ("in\n", "", [])
    assert "ssh-agent-filter" in result["enforced"]
    [record] = net.records("ssh.login")
    assert record["user"] == "git" and record["fingerprint"] in net.host("ssh-add -l")


def test_a_server_that_also_has_a_certificate(net, operator):
    operator.serve(options=f"-o HostCertificate={net.top}/sshd-22/key-cert.pub")
    net.host("ssh-keygen -qs ~/.ssh/two -I host -h -n a.lab.test ../sshd-22/key.pub")
    assert net.out(f"{LOGIN} a.lab.test echo in", *SSH) == "in\n"


def test_git_over_ssh_with_a_port_and_a_hashed_name(net, operator):
    operator.serve(2222, "[a.lab.test]:2222")
    net.host("ssh-keygen -H -f ~/.ssh/known_hosts")
    net.host("git init -q --bare ../r.git; git init -q; git commit --allow-empty -qm 1")
    url = f"ssh://git@a.lab.test:2222{net.top}/r.git"
    net.out(f"git push -q {url} main && git clone -q {url} /tmp/copy", "--auto", "--ssh", "a.lab.test:2222")
    assert net.host("git -C ../r.git rev-parse main") == net.host("git rev-parse main")


def test_another_host_or_user_gets_no_signature(net, operator):
    operator.serve()
    operator.serve(2222, "[b.lab.test]:2222")
    for script, cause in [(f"{LOGIN} -o StrictHostKeyChecking=no -p 2222 git@b.lab.test true", "known_hosts"),
                          (f"{LOGIN} admin@a.lab.test true", "another user")]:
        result = net.run(script, *SSH, "--allow-host", "b.lab.test:2222")
        assert "Permission denied" in result["stderr"] and cause in result["notes"][0]
    assert net.records("ssh.login") == []
    net.out(f"{LOGIN} admin@a.lab.test true", "--auto", "--ssh", "a.lab.test")


def test_the_agent_is_not_forwarded_or_changed(net, operator):
    operator.serve()
    script = f"""{LOGIN} -A a.lab.test ssh-add -L; ssh-keygen -qt ed25519 -N '' -f own; ssh-add own; ssh-add -D
        ssh-add -T <(ssh-add -L) && echo signed"""
    before = net.host("ssh-add -L")
    result = net.run(script, *SSH)
    assert "AAAA" not in result["stdout"] and "signed" not in result["stdout"] and net.host("ssh-add -L") == before


def test_only_the_chosen_keys_are_listed(net, operator):
    operator.serve()
    output = net.out(f"ssh-add -L; {LOGIN} a.lab.test true", *SSH, "--ssh-key", "~/.ssh/two.pub")
    assert operator.key("two") in output and operator.key("one") not in output


def string(data):
    return struct.pack(">I", len(data)) + data


def ask_agent(net, messages, *flags):
    """The type of each answer, on one connection."""
    script = python(f"""
        agent = socket.socket(socket.AF_UNIX)
        agent.connect(os.environ["SSH_AUTH_SOCK"])
        answers = agent.makefile("rb")
        for message in {[string(message) for message in messages]!r}:
            agent.sendall(message)
            print(answers.read(int.from_bytes(answers.read(4), "big"))[0])""")
    return list(map(int, net.out(script, *flags).split()))


def test_requests_made_by_hand(net, operator):
    operator.serve()
    paramiko = pytest.importorskip("paramiko")
    host = paramiko.Ed25519Key(filename=str(net.top / "sshd-22/key"))
    session, one, two = b"s" * 32, base64.b64decode(operator.key("one")), base64.b64decode(operator.key("two"))

    def bind(signed=session, forwards=b"\0"):
        return (b"\x1b" + string(b"session-bind@openssh.com") + string(host.asbytes()) + string(session)
                + string(host.sign_ssh_data(signed).asbytes()) + forwards)

    def sign(of=session, key=one, method=b"publickey", more=b""):
        data = (string(of) + b"\x32" + string(b"git") + string(b"ssh-connection") + string(method) + b"\1"
                + string(b"ssh-ed25519") + string(key) + more)
        return b"\x0d" + string(key) + string(data) + bytes(4)

    flags = *SSH, "--ssh-key", "~/.ssh/one"
    wrong = [sign(b"t" * 32), sign(key=two), sign(more=b"x"), sign(method=b"hostbased"),
             sign(method=b"publickey-hostbound-v00@openssh.com", more=string(two))]
    assert ask_agent(net, [sign(), bind(), sign(), *wrong, bind(), sign()], *flags) == [5, 6, 14] + [5] * 7
    assert ask_agent(net, [bind(b"t" * 32), sign()], *flags) == [5, 5]
    assert ask_agent(net, [bind(forwards=b"\1"), sign()], *flags) == [5, 5]


@pytest.mark.parametrize("spoil, cause", [
    ("rm ~/.ssh/known_hosts", "has no key for a.lab.test"), ("rm $SSH_AUTH_SOCK", "there is no ssh-agent"),
    ("sed -n 's/^/@revoked /p' ~/.ssh/known_hosts >../r; cat ../r >>~/.ssh/known_hosts", "no unrevoked key")])
def test_what_is_missing_stops_the_command(net, operator, spoil, cause):
    operator.serve()
    net.host(spoil)
    done = net.stile("run", *SSH, "--", "touch", "marker")
    assert done.returncode == 125 and cause in done.stderr and not (net.ws / "marker").exists()


def test_a_search_of_known_hosts_that_fails_stops_the_command(net, operator):
    operator.serve()
    net.host("""mkdir ~/bin; printf '#!/bin/sh\\nhead -n 1 "$4"; exit 255\\n' >~/bin/ssh-keygen; chmod +x ~/bin/*""")
    done = net.stile("run", *SSH, "--", "true", env={"PATH": f"{net.home}/bin:{net.env['PATH']}"})
    assert done.returncode == 125 and "cannot search" in done.stderr


@pytest.mark.parametrize("flags", [["--safe"], ["--auto", "--no-network"], ["--auto", "--revoke", "ssh"]])
def test_without_the_capability_there_is_no_agent(net, operator, flags):
    operator.serve()
    assert net.out("echo -n $SSH_AUTH_SOCK", *flags, *SSH[1:]) == ""


def test_ask_mode_asks_before_the_first_login(net, operator):
    operator.serve()
    with net.mcp("--ask", *SSH[1:], answer=lambda text: NO if "(ssh)" in text else YES) as mcp:
        assert mcp.call("terminal", command=f"{LOGIN} a.lab.test true")["exit_code"] == 255
    assert len([text for text in mcp.questions if "log in to a.lab.test" in text]) == 1


@pytest.mark.parametrize("setting, signer", [("", "one"), ("'~/.ssh/two'", "two"), ("~/.ssh/two.pub", "two"),
                                             ('"key::$(cat ~/.ssh/two.pub)"', "two")])
def test_commits_are_signed_with_the_operators_key(net, operator, setting, signer):
    net.host(f"""git init -q; echo "dev@example.invalid $(cat ~/.ssh/{signer}.pub)" >~/signers
        git config --global gpg.ssh.allowedSignersFile ~/signers""")
    if setting:
        net.host(f"git config --global gpg.format ssh; git config --global user.signingkey {setting}")
    net.out("git commit -q --allow-empty -m one && git tag -sm tag v1 && git verify-commit HEAD", "--auto",
            "--sign-commits", "--no-network")
    net.host("git verify-commit HEAD; git verify-tag v1")
    assert len(net.records("ssh.signed")) == 2


def test_settings_in_the_workspace_choose_no_signing_key(net, operator):
    net.host("""git init -q; echo "dev@example.invalid $(cat ~/.ssh/one.pub)" >~/signers
        git config -f more gpg.format ssh; git config -f more user.signingkey ~/.ssh/two.pub
        git config --global include.path $PWD/more""")
    net.out("git commit -q --allow-empty -m one", "--auto", "--sign-commits", "--no-network")
    net.host("git -c gpg.ssh.allowedSignersFile=$HOME/signers verify-commit HEAD")


@pytest.mark.parametrize("flags, key, purpose, cause", [
    (SSH, "one", "git", "--sign-commits would"), (("--auto", "--sign-commits"), "one", "file", "only for git"),
    ((*SSH, "--sign-commits"), "two", "git", "not the key for signing")])
def test_nothing_else_is_signed(net, operator, flags, key, purpose, cause):
    operator.serve()
    net.host(f"cp ~/.ssh/{key}.pub key.pub")
    result = net.run(f"echo text | ssh-keygen -Y sign -n {purpose} -f key.pub", *flags)
    assert result["exit_code"] != 0 and cause in result["notes"][0]


def test_signing_gives_no_login(net, operator):
    operator.serve()
    flags = "--auto", "--sign-commits", "--allow-host", "a.lab.test:22"
    assert "Permission denied" in net.run(f"{LOGIN} -o StrictHostKeyChecking=no git@a.lab.test true", *flags)["stderr"]


def test_a_signing_key_that_the_agent_lacks_stops_the_command(net, operator):
    net.host("git config --global gpg.format ssh; git config --global user.signingkey ~/.ssh/two")
    net.host("ssh-add -qd ~/.ssh/two")
    done = net.stile("run", "--auto", "--sign-commits", "--", "true")
    assert done.returncode == 125 and "does not hold the key for signing" in done.stderr


def test_a_chosen_key_that_the_agent_lacks_stops_the_command(net, operator):
    net.host('ssh-add -qd ~/.ssh/two; echo "a.lab.test $(cat ~/.ssh/one.pub)" >~/.ssh/known_hosts')
    done = net.stile("run", *SSH, "--ssh-key", "~/.ssh/two.pub", "--", "true")
    assert done.returncode == 125 and "does not hold the key" in done.stderr and "two.pub" in done.stderr


def test_signing_covers_tags_and_wins_over_the_repositorys_settings(net, operator):
    net.host("git init -q; git config commit.gpgsign false")
    net.out("git commit -q --allow-empty -m one && git tag -m v v1 && git tag light", "--auto", "--sign-commits")
    assert all("SSH SIGNATURE" in net.host(f"git cat-file -p {name}") for name in ("HEAD", "v1"))
    assert net.host("git cat-file -t light") == "commit\n"
