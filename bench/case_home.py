"""Start-up in a HOME that has every ecosystem's settings and cache, against an empty one."""
import subprocess

from harness import Bench

TARGET = 1.1
SETTINGS = {
    ".gitconfig": "[user]\nname = Bench\nemail = bench@example.invalid\n",
    ".npmrc": "@corp:registry=https://corp.test/\n//corp.test/:_authToken=not-a-real-token\n",
    ".config/pip/pip.conf": "[global]\nindex-url = https://corp.test/simple\n",
    ".config/uv/uv.toml": 'index-url = "https://corp.test/simple"\n',
    ".cargo/config.toml": '[registries.corp]\nindex = "sparse+https://corp.test/"\n',
    ".config/go/env": "GOPROXY=https://corp.test\n",
    ".m2/settings.xml": "<settings><mirrors><mirror><url>https://corp.test</url></mirror></mirrors></settings>",
    ".gradle/gradle.properties": "org.gradle.parallel=true\n",
    ".config/mise/config.toml": '[tools]\nnode = "22"\n',
}
CACHES = [".npm/_cacache", ".local/share/pnpm/store", ".cache/pnpm", ".cache/pip", ".local/lib/python3.11", ".cache/uv",
          ".cargo/registry", ".cargo/git", "go/pkg/mod", ".m2/repository", ".gradle/caches/modules-2",
          ".cache/pre-commit"]


def time_sessions(empty: Bench, lived_in: Bench) -> None:
    """By now each has a private HOME."""
    homes = {"empty": empty, "all": lived_in}
    try:
        for one in homes.values():
            one.command(one.stile, "session", "start", "bench", "--auto", "--idle", "60")()
        for kind, program in ("read-only", "/bin/true"), ("writable", "./unknown"):
            times = empty.race({name: one.command(one.stile, "run", "--session", "bench", "--", program)
                                for name, one in homes.items()}, pause=0.01)
            empty.report(f"{kind}, in a session, with all / an empty HOME", times["all"] / times["empty"], "x")
    finally:
        for one in homes.values():
            subprocess.run([one.stile, "session", "stop", "bench"], env=one.env, check=False)


def run(bench: Bench) -> None:
    subprocess.run(["cp", "/bin/true", bench.ws / "unknown"], check=True)
    lived_in = Bench(bench.build, bench.folder("lived-in"), bench.quick)
    for path, text in {**SETTINGS, **{f"{cache}/a/file": "x" for cache in CACHES}}.items():
        (lived_in.home / path).parent.mkdir(parents=True, exist_ok=True)
        (lived_in.home / path).write_text(text)
    for kind, program in ("read-only", "/bin/true"), ("writable", "./unknown"):
        start = [bench.stile, "run", "--auto"]
        times = bench.race({"empty": bench.command(*start, "--", program),
                            "settings": lived_in.command(*start, "--no-host-caches", "--", program),
                            "all": lived_in.command(*start, "--", program)}, pause=0.002)
        bench.report(f"{kind}, an empty HOME", times["empty"], "ms")
        bench.report(f"{kind}, with --no-host-caches / an empty HOME", times["settings"] / times["empty"], "x")
        bench.report(f"{kind}, with all / an empty HOME", times["all"] / times["empty"], "x", at_most=TARGET)
    time_sessions(bench, lived_in)
