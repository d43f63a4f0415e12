"""The .deb's scripts, on a made-up Ubuntu: only that kernel has the rule, so the setting and the parser are fakes."""
import shlex

import pytest

from harness import SOURCE, in_mount_namespace

RULE = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
INSTALL, REMOVE = f"{SOURCE}/packaging/debian/postinst configure", f"{SOURCE}/packaging/debian/postrm remove"


def on_ubuntu(box, script, rule=1, parser_status=0):
    """What the script prints, with a line for each use of the parser."""
    box.host(f"""mkdir -p bin etc/apparmor.d share/stile; cp -r {SOURCE}/packaging/apparmor share/stile
                 printf '#!/bin/sh\\necho parser "$@"; exit {parser_status}\\n' >bin/apparmor_parser; chmod +x bin/*""")
    setup = (f"mount -n -t tmpfs none /proc/sys/kernel; echo {rule} >{RULE}; mount -n --bind share /usr/share; "
             "mount -n --bind etc /etc; PATH=$PWD/bin:$PATH")
    return box.host(shlex.join([*in_mount_namespace(setup), "sh", "-ec", script])).splitlines()


def test_the_profile_is_loaded_where_the_rule_is_on_and_goes_with_the_package(box):
    loaded = "parser --replace /etc/apparmor.d/stile"
    script = f"{INSTALL}; {INSTALL}; grep -c ' userns,' /etc/apparmor.d/stile; {REMOVE}; ls /etc/apparmor.d"
    assert on_ubuntu(box, script) == [
        loaded, loaded, "1", "parser --remove /etc/apparmor.d/stile"]


@pytest.mark.parametrize("rule, parser_status", [(0, 0), (1, 1)])
def test_no_profile_is_left_that_is_not_needed_or_would_fail_at_boot(box, rule, parser_status):
    assert on_ubuntu(box, f"{INSTALL} >/dev/null; ls /etc/apparmor.d; {REMOVE}", rule, parser_status) == []


def test_the_administrators_own_profile_stays(box):
    assert on_ubuntu(box, f"echo own >/etc/apparmor.d/stile; {INSTALL}; {REMOVE}; cat /etc/apparmor.d/stile") == ["own"]
