"""What stile adds to an agent's start, and to each command of its shell."""
import shutil
import statistics
import subprocess
import time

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


def time_to_output(bench: Bench, *words: str) -> float:
    """Milliseconds until the command prints its first byte."""
    time.sleep(0.02)
    start = time.perf_counter()
    with subprocess.Popen(words, env=bench.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as process:
        has_printed = process.stdout and process.stdout.read(1)
        elapsed = time.perf_counter() - start
        process.communicate()
    if not has_printed or process.returncode != 0:
        raise RuntimeError(f"{words} failed")
    return elapsed * 1000


def run(bench: Bench) -> None:
    bench.fill(bench.ws, 1000)
    bench.env.update(ANTHROPIC_API_KEY="a-fake-key", SHELL="/bin/bash")
    # git reads again each file that is no older than its index.
    subprocess.run("find . -type f -exec touch -d yesterday {} +; git init -q; git add -A;"
                   "git -c user.name=a -c user.email=a@example.invalid commit -qm one",
                   shell=True, check=True, env=bench.env)
    # The profile's whole set-up, around a program that takes no time.
    shutil.copy("/bin/echo", bench.folder("bin") / "claude")
    clients = {"a stand-in": str(bench.top / "bin")}
    if shutil.which("claude", path=CLIENTS):
        clients["Claude Code"] = CLIENTS
    search = bench.env["PATH"]
    for name, folder in clients.items():
        bench.env["PATH"] = f"{folder}:{search}"
        # The profile adds this flag, and with it Claude Code does more before it answers.
        pairs = [(time_to_output(bench, "claude", "--dangerously-skip-permissions", "--version"),
                  time_to_output(bench, bench.stile, "claude", "--auto", "--", "--version"))
                 for _ in range(3 if bench.quick else 40)]
        plain, confined = (statistics.median(pair[side] for pair in pairs) for side in (0, 1))
        bench.report(f"first output of {name}, unconfined", plain, "ms")
        bench.report(f"added to the start of {name}", confined - plain, "ms", at_most=50)

    wrappers: list[list[str]] = [[], [str(bench.stile), "agent", "--auto", "--"]]
    for name, command in COMMANDS.items():
        words = ["python3", "-c", STAND_IN, "5" if bench.quick else "100", command]
        plain, confined = (float(subprocess.check_output([*wrapper, *words], env=bench.env, stderr=subprocess.DEVNULL,
                                                         stdin=subprocess.DEVNULL))
                           for wrapper in wrappers)
        bench.report(f"{name}, unconfined", plain, "ms")
        bench.report(f"added to {name}", confined - plain, "ms", at_most=10)
