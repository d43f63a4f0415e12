"""A sealed network for tests: two namespaces joined by a veth pair, with no route to anywhere else.

stile runs on the `host` side, behind `lab.wrapper`, with a resolver of the lab's own. Test servers listen on the
`world` side. They are threads of the test process, which is handed sockets that were made inside the lab.
"""
import ctypes
import http.server
import ipaddress
import os
import shlex
import socket
import ssl
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

# stile takes these for public, and nobody owns them: a withdrawn anycast range, and unallocated IPv6 space.
PUBLIC, PUBLIC_TOO, PUBLIC6 = "192.88.99.10", "192.88.99.11", "3e00::10"
PRIVATE = "10.77.0.10"
OWN = "192.88.99.1"  # the host side's own address
CLONE_NEWNET = 0x40000000


def hold(channel, folder):
    """Runs inside the new namespaces: builds the lab, then makes sockets on request until the test ends."""
    libc = ctypes.CDLL(None, use_errno=True)

    def shell(script):
        subprocess.run(["sh", "-ec", script], check=True, pass_fds=sides.values())

    sides = {"host": os.open("/proc/self/ns/net", os.O_RDONLY)}
    assert libc.unshare(CLONE_NEWNET) == 0
    sides["world"] = os.open("/proc/self/ns/net", os.O_RDONLY)
    shell(f"""ip -batch - <<END
        link set lo up
        link add world index 20 mtu 65535 type veth peer name host index 21 mtu 65535 netns /dev/fd/{sides["host"]}
        address add {PUBLIC}/24 dev world
        address add {PUBLIC_TOO}/24 dev world
        address add {PRIVATE}/24 dev world
        address add {PUBLIC6}/64 dev world nodad
        link set world up\nEND""")
    assert libc.setns(sides["host"], CLONE_NEWNET) == 0
    shell(f"""ip -batch - <<END
        link set lo up
        address add {OWN}/24 dev host
        address add 3e00::1/64 dev host nodad
        link set host up
        route add {PRIVATE} dev host
        route add 224.0.0.0/4 dev host\nEND
        for file in resolv.conf hosts nsswitch.conf; do mount --bind {folder}/$file /etc/$file; done
        [ ! -d /run/nscd ] || mount -t tmpfs none /run/nscd""")
    channel.send(b"ready")
    while request := channel.recv(4096).decode():
        if request.startswith("mount "):
            shell(request)
            channel.send(b".")
            continue
        side, family, kind = request.split()
        assert libc.setns(sides[side], CLONE_NEWNET) == 0
        with socket.socket(int(family), int(kind)) as made:
            assert libc.setns(sides["host"], CLONE_NEWNET) == 0
            socket.send_fds(channel, [b"."], [made.fileno()])


class Lab:
    """`names` maps a name to an address, a list of them, or a function that gives either and may block.
    Any other name beneath lab.test is at PUBLIC. `queries` lists the names that the resolver was asked for."""

    def __init__(self):
        self.names, self.queries = {}, []
        self._sockets, self._lock = [], threading.Lock()
        self._folder = tempfile.TemporaryDirectory(prefix="stile-lab.", dir="/var/tmp")
        self.folder = Path(self._folder.name)
        (self.folder / "resolv.conf").write_text("nameserver 127.0.0.1\nsearch .\noptions timeout:30\n")
        (self.folder / "hosts").write_text("127.0.0.1 localhost\n::1 localhost\n")
        (self.folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        user = ["--user", "--map-current-user", "--keep-caps"] if os.geteuid() else []
        with theirs:
            self._holder = subprocess.Popen(
                ["unshare", *user, "--net", "--mount", sys.executable, __file__, self.folder],
                stdin=theirs, env={"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"})
        assert self._channel.recv(100) == b"ready", "the lab could not be built"
        enter = f"nsenter -t {self._holder.pid} -n -m" + (" -U --preserve-credentials" if user else "")
        self.wrapper = ("sh", "-c", f'exec {enter} env -C "$PWD" "$@"', "lab")
        self.spawn(self._resolve, self.listen(53, "127.0.0.1", socket.SOCK_DGRAM))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for listener in self._sockets:
            try:
                listener.shutdown(socket.SHUT_RDWR)  # wakes the thread that waits on it
            except OSError:
                pass
            listener.close()
        self._channel.close()
        self._holder.wait()
        self._folder.cleanup()

    @staticmethod
    def spawn(function, *arguments):
        """Runs a server's thread, for which a peer that went away is no failure."""
        def run():
            try:
                function(*arguments)
            except OSError:
                pass
        threading.Thread(target=run, daemon=True).start()

    def new_socket(self, side, family=socket.AF_INET, kind=socket.SOCK_STREAM):
        with self._lock:
            self._channel.send(f"{side} {int(family)} {int(kind)}".encode())
            return socket.socket(fileno=socket.recv_fds(self._channel, 1, 1)[1][0])

    def mount(self, *arguments):
        """Changes what stile sees of the file system."""
        with self._lock:
            self._channel.send(shlex.join(["mount", *map(str, arguments)]).encode())
            assert self._channel.recv(1), "the mount failed"

    def listen(self, port, address=PUBLIC, kind=socket.SOCK_STREAM):
        """A bound socket, on the side that has the address."""
        side = "host" if address == OWN or ipaddress.ip_address(address).is_loopback else "world"
        listener = self.new_socket(side, socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        if kind == socket.SOCK_STREAM:
            listener.listen(4096)
        self._sockets.append(listener)
        return listener

    def serve(self, port, handle, address=PUBLIC, tls=False):
        """Calls handle(connection) on a thread for each client. Returns the growing list of their addresses."""
        listener, clients = self.listen(port, address), []
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, self.folder / "key.pem")

        def one(connection):
            with context.wrap_socket(connection, server_side=True) if tls else connection as stream:
                handle(stream)

        def accept():
            while True:
                connection, client = listener.accept()
                clients.append(client)
                self.spawn(one, connection)

        self.spawn(accept)
        return clients

    def http(self, port, pages, address=PUBLIC, tls=False):
        """Serves `pages`: a path, without its query, maps to bytes, or to a function that is given the
        BaseHTTPRequestHandler and answers by itself. Returns the growing list of (Host, path) requested."""
        requests = []

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                requests.append((self.headers["Host"], self.path))
                page = pages.get(self.path.partition("?")[0])
                if callable(page):
                    return page(self)
                self.rfile.read(int(self.headers["Content-Length"] or 0))
                self.send_response(404 if page is None else 200)
                self.send_header("Content-Length", str(len(page or b"")))
                self.end_headers()
                self.wfile.write(page or b"")

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self.serve(port, lambda connection: Handler(connection, ("", 0), None), address, tls)
        return requests

    @property
    def certificate(self):
        """The path of the self-signed certificate that TLS servers show, for *.lab.test."""
        path = self.folder / "certificate.pem"
        if not path.exists():
            self.certify([])
        return path

    def certify(self, more):
        """Makes that certificate, for further names too. Call it before any TLS server is started."""
        names = ",".join(f"DNS:{name}" for name in ["*.lab.test", "lab.test", *more])
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
             "-subj", "/CN=lab.test", "-addext", f"subjectAltName={names}", "-days", "2",
             "-addext", "basicConstraints=critical,CA:FALSE",
             "-keyout", self.folder / "key.pem", "-out", self.folder / "certificate.pem"],
            check=True, capture_output=True)

    def _resolve(self, server):
        while True:
            query, client = server.recvfrom(1500)
            if not query:
                return
            self.spawn(self._answer, server, query, client)

    def _answer(self, server, query, client):
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode().lower())
            at += 1 + query[at]
        name, kind = ".".join(labels), int.from_bytes(query[at + 1:at + 3], "big")
        self.queries.append(name)
        found = self.names.get(name, PUBLIC if name.endswith(".lab.test") else None)
        found = found() if callable(found) else found
        packed = [ipaddress.ip_address(text).packed for text in ([found] if isinstance(found, str) else found or [])]
        records = [struct.pack("!HHHIH", 0xc00c, kind, 1, 0, len(address)) + address
                   for address in packed if len(address) == {1: 4, 28: 16}.get(kind)]
        header = query[:2] + struct.pack("!5H", 0x8180 if found else 0x8183, 1, len(records), 0, 0)
        server.sendto(header + query[12:at + 5] + b"".join(records), client)


if __name__ == "__main__":
    hold(socket.socket(fileno=0), sys.argv[1])
