"""Real Docker and Podman with their default settings. The image is a skeleton, and gets this machine's /usr."""
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE, eventually

RUNTIMES = {"docker": ["docker"], "podman": ["podman"],
            "rootless podman": ["runuser", "-u", "tester", "--", "env", "XDG_RUNTIME_DIR=/run/user/1000", "podman"]}
# The servers stand outside the sandbox, on the container's loopback.
JOB = r"""
export HOME=/work/home; cd /work; mkdir -p home/.config/stile ws site
echo canary >secret; echo served >site/index.html; cd ws
stile=/opt/stile/build/stile
$stile run true 2>&1 | grep -o 'needs --waive[^.]*' || echo "no such refusal"
echo '{"version": 1, "waive": ["namespaces", "cgroup"]}' >~/.config/stile/policy.json
python3 -m http.server -d ../site -b 127.0.0.1 8080 2>/dev/null >&2 &
until curl -so /dev/null 127.0.0.1:8080; do sleep 1; done
git init -q; git config user.name Fake; git config user.email dev@example.invalid
printf '#include <stdio.h>\nint main(void) { puts("built"); }\n' >m.c
$stile run --auto --env SERVER=$! --allow-host allowed.test:8080 --allow-address 127.0.0.1 -c '
    make -s m && cp m /tmp && /tmp/m && git add m.c && git commit -qm inside
    eval "echo x >../beside || echo write refused; cat ../secret || echo read refused"
    eval "kill $SERVER || echo signal refused"
    curl -s allowed.test:8080; curl -s refused.test:8080 || echo host refused
    curl -s 127.0.0.1:8080 || echo port refused
    (setsid sleep 1000 &)' 2>errors
grep -o 'allow-host refused.test\|1 stray process' errors | sort; git log --format=%s; ls ..; pgrep -c sleep
$stile selftest --auto | tail -n 1 | grep -o ' 0 failed'
"""
EXPECTED = ["needs --waive cgroup --waive namespaces", "built", "write refused", "read refused", "signal refused",
            "served", "host refused", "port refused", "1 stray process", "allow-host refused.test",
            "inside", "home", "secret", "site",
            "ws", "0", " 0 failed"]


def shell(script):
    return subprocess.run(["bash", "-ec", script], check=True, stdout=subprocess.PIPE, text=True, cwd="/").stdout


@pytest.fixture(scope="module", autouse=True)
def engines():
    skeleton = Path(tempfile.mkdtemp(dir="/var/tmp"))
    shell(f"""cd {skeleton}; chmod 755 .; mkdir usr etc; mkdir -m 1777 tmp var var/tmp; cp -a /bin /sbin /lib /lib64 .
              cp -a /etc/{{alternatives,passwd,group,ld.so.cache,nsswitch.conf}} etc
              tar -cf /var/tmp/skeleton.tar .""")
    with subprocess.Popen(["dockerd", "--bridge=none", "--iptables=false"], stderr=subprocess.DEVNULL) as daemon:
        eventually(lambda: subprocess.run(["docker", "info"], capture_output=True, check=False).returncode == 0,
                   "dockerd")
        for runtime in RUNTIMES.values():
            shell(f"{shlex.join(runtime)} import /var/tmp/skeleton.tar skeleton")
        yield
        daemon.terminate()


@pytest.mark.parametrize("runtime, user", [("docker", 0), ("docker", 1000), ("podman", 0), ("podman", 1000),
                                           ("rootless podman", 0)])
def test_a_default_container(runtime, user):
    work = Path(tempfile.mkdtemp(dir="/var/tmp"))
    os.chown(work, *[1000 if runtime.startswith("rootless") else user] * 2)
    done = subprocess.run(
        [*RUNTIMES[runtime], "run", "--rm", "--network", "none", "--add-host", "allowed.test:127.0.0.1",
         "--user", f"{user}:{user}", "-v", "/usr:/usr:ro", "-v", f"{BUILD}:/opt/stile/build:ro",
         "-v", f"{work}:/work", "skeleton", "bash", "-c", JOB], capture_output=True, text=True, timeout=2 * PATIENCE,
        check=False, cwd="/")
    errors = work / "ws/errors"
    assert done.stdout.splitlines() == EXPECTED, (done.stderr, errors.exists() and errors.read_text())
