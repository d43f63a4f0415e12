"""A private forge and registry at https://a.lab.test, and a fake token for it."""
import base64
import http.server
import subprocess
from dataclasses import dataclass

import pytest

TOKEN = "ghp_" + "Fake0Token1For2Tests3Only4abcdefghij"
BOUND = ("--auto", "--secret", "TOKEN@a.lab.test")
CURL = 'curl -sS -H "Authorization: Bearer $TOKEN"'
# For networked.python: sends bytes over TLS, with the placeholder for "@", and gives all that comes back.
RAW = """
def connect(host="a.lab.test"):
    return ssl.create_default_context().wrap_socket(socket.create_connection((host, 443)), server_hostname=host)

def raw(data):
    with connect() as stream:
        stream.sendall(data.replace(b"@", os.environ["TOKEN"].encode()))
        return read_all(stream).decode("latin-1")
"""


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes


def read_body(request):
    if request.headers["Transfer-Encoding"] != "chunked":
        return request.rfile.read(int(request.headers["Content-Length"] or 0))
    body = b""
    while size := int(request.rfile.readline(), 16):
        body += request.rfile.read(size + 2)[:-2]
    request.rfile.readline()
    return body


def reply(request, status, body=b"", **headers):
    request.send_response(status)
    for name, value in {"Content_Length": len(body), **headers}.items():
        request.send_header(name.replace("_", "-"), str(value))
    request.end_headers()
    request.wfile.write(b"" if request.command == "HEAD" else body)


class Forge:
    """Answers 401 without one of `tokens`. Otherwise it serves the repositories in `folder` and `pages`, where a page
    is bytes or a function of the request, and "ok" for any other path. `seen` lists every request."""

    def __init__(self, net, port=443, tls=True):
        self.net, self.pages, self.seen, self.tokens = net, {}, [], [TOKEN]
        self.folder = net.top / "forge"
        forge = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def __getattr__(self, name):
                if not name.startswith("do_"):
                    raise AttributeError(name)
                return lambda: forge.handle(self)

            def log_message(self, *_):
                pass

        self.clients = net.lab.serve(port, lambda connection: Handler(connection, ("", 0), None), tls=tls)

    def is_known(self, request):
        given = request.headers["Authorization"] or request.headers["X-Key"] or ""
        if given.startswith("Basic "):
            return any(half in self.tokens for half in base64.b64decode(given[6:]).decode().split(":"))
        return given.rpartition(" ")[2] in self.tokens

    def handle(self, request):
        body = read_body(request)
        self.seen.append(Seen(request.command, request.path, dict(request.headers), body))
        path, _, query = request.path.partition("?")
        page = self.pages.get(path, b"ok")
        if not self.is_known(request):
            # libgit2 1.5 stumbles over a body here.
            reply(request, 401, b"" if ".git/" in path else b"who?", WWW_Authenticate='Basic realm="lab"')
        elif ".git/" in path and self.folder.exists():
            self.git(request, path, query, body)
        elif callable(page):
            page(request)
        else:
            reply(request, 200, page, Content_Type="text/html")

    def git(self, request, path, query, body):
        variables = {"GIT_PROJECT_ROOT": str(self.folder), "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path,
                     "QUERY_STRING": query, "REQUEST_METHOD": request.command, "REMOTE_USER": "dev",
                     "CONTENT_TYPE": request.headers["Content-Type"] or "", "CONTENT_LENGTH": str(len(body)),
                     "HTTP_CONTENT_ENCODING": request.headers["Content-Encoding"] or "",
                     "GIT_PROTOCOL": request.headers["Git-Protocol"] or ""}
        done = subprocess.run(["git", "http-backend"], input=body, env={**self.net.env, **variables},
                              capture_output=True, check=False)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        reply(request, int(fields.pop("Status", "200")[:3]), content, **fields)

    def make_repository(self):
        """https://a.lab.test/team/r.git, with the branches main and old, and a clone of it in the workspace."""
        self.net.host(f"""git init -q; echo one >file; git add .; git commit -qm one; git branch old
            git clone -q --bare . {self.folder}/team/r.git; git remote add origin https://a.lab.test/team/r.git
            git -C {self.folder}/team/r.git config receive.advertisePushOptions true""")

    def refs(self):
        lines = self.net.host(f"git -C {self.folder}/team/r.git show-ref").splitlines()
        return {name: commit for commit, name in map(str.split, lines)}


@pytest.fixture(name="forge")
def forge_fixture(net):
    net.env.update(TOKEN=TOKEN, SSL_CERT_FILE=str(net.lab.certificate))
    return Forge(net)


def with_rules(net, **entry):
    """The flags for a policy file that binds TOKEN to the forge."""
    return "--auto", *net.policy(secrets=[{"name": "TOKEN", "host": "a.lab.test", **entry}])
