"""scripted_model.py SCRIPT LOG AGENT [ARGUMENT...]: serves the replies in SCRIPT as a chat completions endpoint on
the loopback of a fresh network namespace, runs AGENT against it, and leaves the requests in LOG."""
import fcntl
import http.server
import json
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
script, log, agent, *arguments = sys.argv[1:]
replies = json.loads(Path(script).read_text())
requests = []


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        requests.append({"path": self.path, "authorization": self.headers["Authorization"], **body})
        self.send_response(200 if replies else 500)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": replies.pop(0)}]} if replies else "no more").encode())

    def log_message(self, *_):
        pass


with socket.socket() as control:
    fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
# Without the capabilities that made the namespace, as a user's program would be.
status = subprocess.call(["setpriv", "--ambient-caps=-all", sys.executable, agent,
                          f"http://127.0.0.1:{server.server_port}/v1", *arguments])
Path(log).write_text(json.dumps(requests))
sys.exit(status)
