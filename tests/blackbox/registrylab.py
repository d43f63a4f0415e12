"""Private registries on the forge, each with the packages "one" and "two", and how each real client installs them."""
import base64
import hashlib
import io
import json
import shutil
import tarfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from harness import need
from secretlab import TOKEN, reply

MANAGERS = Path("/opt/stile-test-managers")
SITE = "https://a.lab.test"
LOGIN = f"https://me:{TOKEN}@a.lab.test"


def packed(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def lasting(body, kind="application/octet-stream"):
    return lambda request: reply(request, 200, body, Content_Type=kind, Cache_Control="max-age=9999", ETag='"1"',
                                 Set_Cookie="session=earned")


def npm_pages(name):
    manifest = {"name": f"@team/{name}", "version": "1.0.0"}
    archive = packed({"package/package.json": json.dumps(manifest), "package/mark": name})
    digest = base64.b64encode(hashlib.sha512(archive).digest()).decode()
    version = {**manifest, "dist": {"tarball": f"{SITE}/npm/{name}.tgz", "integrity": f"sha512-{digest}"}}
    index = lasting(json.dumps({**manifest, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version},
                                "time": {"1.0.0": "2020-01-01T00:00:00Z"}}).encode(), "application/json")
    return {f"/npm/{name}.tgz": lasting(archive),
            **{f"/npm/@team{slash}{name}": index for slash in ("%2f", "%2F", "/")}}


def python_pages(name):
    file, about = f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
    wheel = zipped({f"{name}.py": name, f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
                    f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                    f"{about}/RECORD": ""})
    return {f"/pypi/simple/{name}/": lasting(f'<a href="../../{file}">{file}</a>'.encode(), "text/html"),
            f"/pypi/{file}": lasting(wheel)}


def cargo_pages(name):
    crate = packed({f"{name}-1.0.0/Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.0"\n',
                    f"{name}-1.0.0/src/lib.rs": name})
    entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    return {"/cargo/index/config.json": json.dumps({"dl": f"{SITE}/cargo/dl", "auth-required": True}).encode(),
            f"/cargo/index/3/{name[0]}/{name}": lasting(json.dumps(entry).encode()),
            f"/cargo/dl/{name}/1.0.0/download": crate}


def go_pages(name):
    start = f"/go/corp.test/{name}/@v/v1.0.0"
    return {start + ".info": b'{"Version": "v1.0.0"}', start + ".mod": f"module corp.test/{name}\n".encode(),
            start + ".zip": zipped({f"corp.test/{name}@v1.0.0/mark": name})}


def maven_pages(name):
    pom = (f"<project><modelVersion>4.0.0</modelVersion><groupId>corp</groupId><artifactId>{name}</artifactId>"
           "<version>1</version><packaging>pom</packaging></project>").encode()
    start = f"/maven/corp/{name}/1/{name}-1"
    return {start + ".pom": pom, start + ".pom.sha1": hashlib.sha1(pom).hexdigest().encode(), start +
            ".jar": name.encode()}


def publish(forge):
    for pages in npm_pages, python_pages, cargo_pages, go_pages, maven_pages:
        forge.pages.update({**pages("one"), **pages("two")})


@dataclass
class Client:
    """`script` installs $P, with $OFF as `offline` or empty, and prints the name that it finds in the package."""
    program: Path
    settings: dict
    script: str
    offline: str
    variables: dict = field(default_factory=dict)

    def set_up(self, box):
        need(self.program and Path(self.program).exists(), "the package managers that scripts/setup installs")
        for path, text in self.settings.items():
            (box.home / path).parent.mkdir(parents=True, exist_ok=True)
            (box.home / path).write_text(text)
        folders = [Path(self.program).parent, Path(shutil.which("node")).parent]
        box.env.update(self.variables, PATH=":".join([*map(str, folders), box.env["PATH"]]))

    def command(self, name, offline=False):
        return f"P={name} OFF='{self.offline if offline else ''}'; set -e; cd $(mktemp -d -p .); {self.script}"


NPMRC = {".npmrc": f"@team:registry={SITE}/npm/\n//a.lab.test/npm/:_authToken={TOKEN}\n"}
PNPM = "echo {} >package.json; %s add $OFF --config.update-notifier=false @team/$P >&2; cat node_modules/@team/$P/mark"
MAVEN_SETTINGS = f"""<?xml version="1.0"?><!-- {TOKEN} -->
<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
  <proxies><proxy><active>false</active><host>x</host><password>{TOKEN}</password></proxy></proxies>
  <servers><server><id>other</id><password>{TOKEN}</password></server>
    <server><password><![CDATA[{TOKEN}]]></password><username>me</username><id>corp</id></server></servers>
  <mirrors><mirror><url> {SITE}/maven </url><id>corp</id><mirrorOf>*</mirrorOf></mirror></mirrors>
</settings>"""
CLIENTS = {
    "npm": Client(shutil.which("npm"), NPMRC, "echo {} >package.json; npm i $OFF --no-audit --no-update-notifier "
                  "@team/$P >&2; cat node_modules/@team/$P/mark", "--offline"),
    "pnpm": Client(MANAGERS / "lib/node_modules/.bin/pnpm", NPMRC, PNPM % "pnpm", "--offline"),
    "pnpm9": Client(MANAGERS / "lib/node_modules/.bin/pnpm", NPMRC,
                    PNPM % f"node {MANAGERS}/lib/node_modules/pnpm9/bin/pnpm.cjs", "--offline"),
    "pip": Client("/usr/bin/python3", {".config/pip/pip.conf": f"[global]\nindex-url = {LOGIN}/pypi/simple\n"},
                  "what=$P; [ -z $OFF ] || what=https://a.lab.test/pypi/$P-1.0-py3-none-any.whl; python3 -m pip "
                  "install "
                  "-q --retries 0 --disable-pip-version-check -t . $what; cat $P.py", "yes"),
    "uv": Client(MANAGERS / "bin/uv", {".config/uv/uv.toml": f'[[index]]\nurl = "{LOGIN}/pypi/simple"\ndefault = '
                                       'true\n'},
                 "uv pip install -q $OFF -p /usr/bin/python3 --target . $P; cat $P.py", "--offline"),
    "cargo": Client(shutil.which("cargo") and Path(shutil.which("cargo")), {
        ".cargo/config.toml": f'[registries.my-corp]\nindex = "sparse+{SITE}/cargo/index/"\n'
                              '[registry]\nglobal-credential-providers = ["cargo:token"]\n',
        ".cargo/credentials.toml": f'[registries.my-corp]\ntoken = "Bearer {TOKEN}"\n'},
        """mkdir src; touch src/lib.rs; printf '[package]\\nname="x"\\nversion="1.0.0"\\n[dependencies]\\n' >Cargo.toml
        echo "$P={version='1',registry='my-corp'}" >>Cargo.toml; cargo tree -q $OFF >&2
        cat ~/.cargo/registry/src/*/$P-1.0.0/src/lib.rs""", "--offline"),
    "go": Client("/usr/bin/go", {".config/go/env": f"GOPROXY={LOGIN}/go\nGOSUMDB=off\n"},
                 "env $OFF go mod download corp.test/$P@v1.0.0; cat ~/go/pkg/mod/corp.test/$P*/mark", "GOPROXY=off"),
    "maven": Client("/usr/bin/mvn", {".m2/settings.xml": MAVEN_SETTINGS},
                    """echo "<project><modelVersion>4.0.0</modelVersion><artifactId>x</artifactId>
                    <parent><groupId>corp</groupId>
                    <artifactId>$P</artifactId><version>1</version></parent></project>" >pom.xml
                    MAVEN_OPTS="$MAVEN_OPTS -Duser.home=$HOME -XX:TieredStopAtLevel=1" mvn -q $OFF validate >&2
                    printf $P""", "-o"),
}
