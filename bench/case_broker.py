"""What the broker adds to start-up, to a streamed event and to a download, and its memory under load."""
import asyncio
import json
import os
import socket
import ssl
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

from harness import Bench

SERVER = "10.77.0.1"
URL = "https://a.test"
CURL = 'curl -sS -H "Authorization: Bearer $TOKEN"'
BLOCK = os.urandom(1 << 20)
# Each event holds the time at which it was sent.
LISTENER = f"""
import os, statistics, time, urllib.request
request = urllib.request.Request("{URL}/events", headers={{"Authorization": os.environ["TOKEN"]}})
events = urllib.request.urlopen(request)
print(statistics.median(time.monotonic_ns() - int(line) for line in events) / 1e6)
"""


def run(bench: Bench) -> None:
    (bench.top / "hosts").write_text(f"{SERVER} a.test\n")
    (bench.ws / "listen.py").write_text(LISTENER)
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", "/CN=a.test", "-addext", "subjectAltName=DNS:a.test", "-keyout", "key.pem",
                    "-out", "ca.pem"], cwd=bench.top, check=True, capture_output=True)
    bench.env.update(TOKEN="ghp_" + "fake" * 9, SSL_CERT_FILE=str(bench.top / "ca.pem"))
    start = [bench.stile, "run", "--auto", "-C", str(bench.ws)]
    times = bench.race({"without a secret": bench.command(*start, "--", "true"),
                        "with one": bench.command(*start, "--secret", "TOKEN@a.test", "--", "true")}, rounds=100)
    for name, value in times.items():
        bench.report(f"start-up, {name}", value, "ms")

    user = ["--user", "--map-current-user", "--keep-caps"] if os.geteuid() else []
    sealed = f'ip link set lo up; ip address add {SERVER} dev lo; mount --bind "$0" /etc/hosts; exec "$@"'
    size = ["16", "1", "20"] if bench.quick else ["1024", "5", "500"]
    found = json.loads(subprocess.check_output(
        ["unshare", *user, "--net", "--mount", "sh", "-ec", sealed, str(bench.top / "hosts"),
         sys.executable, "-B", __file__, bench.stile, *size], cwd=bench.ws, env=bench.env))
    for kind, unit in ("event", "ms"), ("download", "Gbit/s"):
        for path, value in found[kind].items():
            bench.report(f"{kind}, {path}", value, unit)
    event, download = found["event"], found["download"]
    bench.report("event, delay that the broker adds", event["broker"] - event["direct"], "ms", at_most=1)
    bench.report("download, broker / direct", download["broker"] / download["direct"], "x", at_least=0.5)
    for moment, value in found["memory"].items():
        bench.report(f"peak memory of the broker, after {moment}", value, "MB")


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, crowd: asyncio.Barrier) -> None:
    await reader.readuntil(b"\r\n\r\n")
    await crowd.wait()
    writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 65536\r\n\r\n" + BLOCK[:65536])
    writer.close()


async def serve_crowd(context: ssl.SSLContext, listener: socket.socket, count: int) -> None:
    """Answers only when `count` clients are waiting."""
    crowd = asyncio.Barrier(count)
    server = await asyncio.start_server(lambda reader, writer: answer(reader, writer, crowd),
                                        sock=listener, ssl=context, backlog=count)
    await server.serve_forever()


def serve_one(stream: ssl.SSLSocket) -> None:
    reader = stream.makefile("rb")
    path = reader.readline().split()[1].decode()
    while reader.readline().strip():
        pass
    if path == "/events":
        stream.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for _ in range(200):
            time.sleep(0.002)
            stream.sendall(b"15\r\n%020d\n\r\n" % time.monotonic_ns())
        stream.sendall(b"0\r\n\r\n")
        return
    _, direction, mebibytes = path.split("/")
    for _ in range(int(mebibytes) if direction == "up" else 0):
        reader.read(len(BLOCK))
    blocks = int(mebibytes) if direction == "down" else 0
    stream.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (blocks * len(BLOCK)))
    for _ in range(blocks):
        stream.sendall(BLOCK)


def serve(context: ssl.SSLContext, listener: socket.socket) -> None:
    while True:
        with context.wrap_socket(listener.accept()[0], server_side=True) as stream:
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            serve_one(stream)
            stream.recv(1)


def peak_of_broker(supervisor: int) -> float:
    [pid] = subprocess.check_output(["pgrep", "-P", str(supervisor), "stile-broker"], text=True).split()
    [line] = [line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM:")]
    return int(line.split()[1]) * 1024 / 1e6


def measure_memory(brokered: list[str], mebibytes: int, count: int) -> dict[str, float]:
    upload = f"truncate -s {{0}}M data; {CURL} -H Expect: -T data {URL}/up/{{0}}"
    # One curl opens at most 300.
    half = (f"{CURL} --no-progress-meter -Z --parallel-immediate --parallel-max 300 "
            f"'{URL}:8443/[1-{count // 2}]' >/dev/null")
    crowd = f"{half} & {half}; wait $!"
    steps = {"an upload of 1 MiB": upload.format(1), f"one of {mebibytes:,} MiB": upload.format(mebibytes),
             f"{count} connections at once": crowd, f"{count} more": crowd}
    script = "set -e; " + "; ".join(f"{step}; echo; read -r _" for step in steps.values())
    peaks = {}
    with subprocess.Popen([*brokered, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdin and process.stdout
        for name in steps:
            assert process.stdout.readline() == b"\n"
            peaks[name] = peak_of_broker(process.pid)
            process.stdin.write(b"\n")
    return peaks


def measure(stile: str, mebibytes: int, rounds: int, count: int) -> dict[str, dict[str, float]]:
    """Runs in a network namespace with no route out. The paths take turns, and the client does the timing."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("../ca.pem", "../key.pem")
    threading.Thread(target=serve, args=(context, socket.create_server((SERVER, 443))), daemon=True).start()
    threading.Thread(target=asyncio.run, args=(serve_crowd(context, socket.create_server((SERVER, 8443)), count),),
                     daemon=True).start()
    paths = {"direct": ["bash", "-c"],
             "broker": [stile, "run", "--auto", "--cpu", "none", "--allow-address", SERVER, "--secret", "TOKEN@a.test",
                        "--secret", "TOKEN@a.test:8443", "-c"]}
    scripts = {"event": "python3 listen.py",
               "download": f"{CURL} -o /dev/null -w '%{{speed_download}}' {URL}/down/{mebibytes}"}
    samples: dict[str, dict[str, list[float]]] = {kind: {path: [] for path in paths} for kind in scripts}
    for _ in range(rounds):
        for kind, script in scripts.items():
            for path, words in paths.items():
                value = float(subprocess.check_output([*words, script]))
                samples[kind][path].append(value * 8 / 1e9 if kind == "download" else value)
    found = {kind: {path: statistics.median(values) for path, values in by_path.items()}
             for kind, by_path in samples.items()}
    return {**found, "memory": measure_memory(paths["broker"], mebibytes, count)}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], *map(int, sys.argv[2:5]))))
