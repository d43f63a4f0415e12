"""The user's insteadOf rules send git where they do outside, and show no login."""
import pytest

from guarded import REPO, notes
from networked import net_fixture  # noqa: F401
from test_ssh import SSH, operator_fixture  # noqa: F401

TO_SSH = "git config --global url.git@a.lab.test:.insteadOf https://a.lab.test/"
TO_HTTPS = "git config --global url.https://a.lab.test/.insteadOf git@a.lab.test:"


def resolve(*urls):
    return "; ".join(f"git ls-remote --get-url {url}" for url in urls)


@pytest.mark.parametrize("by_variable", [False, True])
def test_a_mirror_stays_a_mirror(box, by_variable):
    name, value = "url.https://mirror.lab.test/pub/.insteadOf", "https://a.lab.test/"
    if by_variable:
        box.env.update(GIT_CONFIG_COUNT="1", GIT_CONFIG_KEY_0=name, GIT_CONFIG_VALUE_0=value)
    else:
        box.host(f"git config --global {name} {value}")
    script = resolve("https://a.lab.test/x.git")
    assert box.out(script) == box.host(script) == "https://mirror.lab.test/pub/x.git\n"


def test_a_refusal_names_the_mirror(net):
    net.host("git config --global url.https://b.lab.test/.insteadOf https://a.lab.test/")
    result = net.run("git ls-remote https://a.lab.test/x.git", "--auto", "--allow-host", "a.lab.test")
    assert result["exit_code"] != 0 and "--allow-host b.lab.test" in notes(result)


def test_shorthands_and_rules_for_pushes_hold(box):
    box.host(f"""{REPO}; git remote add o https://a.lab.test/x; git config --global url.git@a.lab.test:.insteadOf lab:
        git config --global url.https://b.lab.test/.pushInsteadOf https://a.lab.test/""")
    script = resolve("lab:x") + "; git remote get-url --push o"
    assert box.out(script) == box.host(script) == "git@a.lab.test:x\nhttps://b.lab.test/x\n"


@pytest.mark.parametrize("base, inside", [
    ("https://me:fake-one@b.lab.test/", "https://b.lab.test/x"),
    ("https://fake-one@b.lab.test/", "https://b.lab.test/x"),
    ("https://b.lab.test/?key=fake-one&p=", "https://a.lab.test/own/x"),
    ("ext::fetch --key fake-one ", "https://a.lab.test/own/x"),
    ("https://me:fake-one/two@b.lab.test/", "https://a.lab.test/own/x"),
    ('https://me:fake-one"two@b.lab.test/', "https://a.lab.test/own/x"),
    ("https://me:fake-one@[fd00::1]/", "https://[fd00::1]/x"),
    ("/srv/mirror/", "https://a.lab.test/own/x"),
    ("helper::fake-one/", "https://a.lab.test/own/x"),
    ("ssh://me:fake-one@b.lab.test/", "https://a.lab.test/own/x"),
])
def test_a_secret_stays_outside_and_no_shorter_rule_takes_its_urls(box, base, inside):
    box.host(f"""git config --global 'url.{base}.insteadOf' https://a.lab.test/own/
        git config --global url.https://public.lab.test/.insteadOf https://a.lab.test/
        git config --global url.https://c.lab.test/.insteadOf https://me:fake-two@d.lab.test/""")
    assert box.out(resolve("https://a.lab.test/own/x") + "; git config -l | grep fake-; true") == inside + "\n"


@pytest.mark.parametrize("rule", [TO_SSH, TO_HTTPS])
def test_the_ssh_flag_chooses_between_ssh_and_https(net, operator, rule):  # noqa: F811
    operator.serve()
    net.host(rule)
    script = resolve("https://a.lab.test/x", "git@a.lab.test:x")
    with_ssh, without = net.run(script, *SSH)["stdout"].split(), net.run(script, "--auto")["stdout"].split()
    assert with_ssh == ["git@a.lab.test:x" if rule == TO_SSH else "https://a.lab.test/x", "git@a.lab.test:x"]
    assert without == ["https://a.lab.test/x", "git@a.lab.test:x" if rule == TO_SSH else "https://a.lab.test/x"]
