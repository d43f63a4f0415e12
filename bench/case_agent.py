"""What stile adds to an agent's start, and to each command of its shell."""
import shutil
import subprocess

from harness import Bench

CLIENTS = "/opt/stile-test-agents/bin"
# Prints the median time of a command, as the agent sees it.
STAND_IN = """
import os, statistics, sys, time
shell, times = os.environ["SHELL"], []
for _ in range(int(sys.argv[1])):
    time.sleep(0.02)
    start = time.perf_counter()
    assert os.waitpid(os.posix_spawn(shell, [shell, "-c", sys.argv[2]], os.environ), 0)[1] == 0
    times.append(time.perf_counter() - start)
print(statistics.median(times) * 1000)
"""
COMMANDS = {"true": "true", "one that writes a file": "echo x >>file", "git status": "git status -s >/dev/null"}


def run(bench: Bench) -> None:
    bench.fill(bench.ws, 1000)
    bench.env.update(ANTHROPIC_API_KEY="a-fake-key", SHELL="/bin/bash")
    subprocess.run("git init -q; git add -A; git -c user.name=a -c user.email=a@example.invalid commit -qm one",
                   shell=True, check=True, env=bench.env)
    # The profile's whole set-up, around a program that takes no time.
    shutil.copy("/bin/true", bench.folder("bin") / "claude")
    clients = {"a stand-in": str(bench.top / "bin")}
    if shutil.which("claude", path=CLIENTS):
        clients["Claude Code"] = CLIENTS
    search = bench.env["PATH"]
    for name, folder in clients.items():
        bench.env["PATH"] = f"{folder}:{search}"
        times = bench.race({"unconfined": bench.command("claude", "--version"),
                            "stile": bench.command(bench.stile, "claude", "--auto", "--", "--version")},
                           rounds=40, pause=0.02)
        for kind, value in times.items():
            bench.report(f"start and exit of {name}, {kind}", value, "ms")
        bench.report(f"added to the start and exit of {name}", times["stile"] - times["unconfined"], "ms", at_most=50)

    for name, command in COMMANDS.items():
        words = ["python3", "-c", STAND_IN, "5" if bench.quick else "100", command]
        plain, confined = (float(subprocess.check_output([*wrapper, *words], env=bench.env, stderr=subprocess.DEVNULL,
                                                         stdin=subprocess.DEVNULL))
                           for wrapper in ([], [bench.stile, "agent", "--auto", "--"]))
        bench.report(f"{name}, unconfined", plain, "ms")
        bench.report(f"added to {name}", confined - plain, "ms", at_most=10)
