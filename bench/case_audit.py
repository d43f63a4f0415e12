"""Start-up with a long audit trail, and reading that trail."""
import json
import subprocess

from harness import Bench

TARGET = 1.0


def fill(bench: Bench, workspace: str, records: int) -> None:
    """Refused calls are the quickest to make, and each leaves two records like any other."""
    start = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
    with subprocess.Popen([bench.stile, "mcp", "-C", workspace], env=bench.env, text=True, bufsize=1,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin and server.stdout
        for number in range(records // 2 + 1):
            call = {"name": f"tool{number}", "arguments": {}}
            method, parameters = ("tools/call", call) if number else ("initialize", start)
            print(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": parameters}),
                  file=server.stdin)
            server.stdout.readline()


def run(bench: Bench) -> None:
    long = str(bench.folder("long"))
    wanted = 2000 if bench.quick else 100_000
    fill(bench, long, wanted)
    verify = [bench.stile, "log", "verify", "--json", "-C", long]
    records = json.loads(subprocess.run(verify, env=bench.env, capture_output=True, check=True).stdout)["records"]
    if records < wanted:
        raise RuntimeError(f"the trail has only {records} records")
    subprocess.run(["sync"], check=True)
    bench.report(f"log verify, {records:,} records", bench.race({"": bench.command(*verify)}, rounds=3)[""], "ms")

    full = f"stile, {records:,} records"
    times = bench.race({
        "bubblewrap": bench.command(*bench.bubblewrap(bench.ws), "/bin/true"),
        "stile, new trail": bench.command(bench.stile, "run", "--auto", "-C", bench.ws, "--", "/bin/true"),
        full: bench.command(bench.stile, "run", "--auto", "-C", long, "--", "/bin/true"),
    }, pause=0.002)
    for name, value in times.items():
        bench.report(name, value, "ms")
    bench.report(f"{full} / bubblewrap", times[full] / times["bubblewrap"], "x", at_most=TARGET)
