"""ray_cluster.py COUNT: runs that many tasks on two nodes, and kills one. It needs namespaces of its own."""
import os
import sys
import threading
import time
from pathlib import Path

import ray
from ray.cluster_utils import Cluster

import stile
import stile.ray
from stile.ray import Task

COUNT = int(sys.argv[1])
NODE = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}


def names():
    """Of the processes that live."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            name, _, rest = (process / "stat").read_text().partition("(")[2].rpartition(") ")
        except OSError:
            continue
        found += [name] * (rest[0] != "Z")
    return found


def wait_for(check):
    deadline = time.monotonic() + 120
    while not check():
        assert time.monotonic() < deadline, names()
        time.sleep(0.05)


def kill_node():
    """Once both nodes are in the middle of a task."""
    wait_for(lambda: names().count("sleep") == 2)
    cluster.remove_node(second, allow_graceful=False)
    Path("gate/open").touch()


os.mkdir("gate")
cluster = Cluster(initialize_head=True, head_node_args={**NODE, "include_dashboard": False})
second = cluster.add_node(**NODE)
ray.init(address=cluster.address, _node_ip_address="127.0.0.1")
gate = os.path.abspath("gate")
waiting = f"until [ -e {gate}/open ]; do sleep 1; done; echo through"
tasks = [Task(["sh", "-c", "expr $(cat n) '*' 2 >out; cat"], {"n": str(n + 1)}, ["out", "none"], input=b"\0%d" % n)
         for n in range(COUNT)]
odd = [Task(["sh", "-c", waiting]), Task(["sh", "-c", waiting]), Task(["false"]), Task(["true"], {"/usr/x": ""})]
killer = threading.Thread(target=kill_node, daemon=True)
killer.start()
outcomes = stile.ray.map(tasks[:COUNT // 2] + odd + tasks[COUNT // 2:], memory=200 << 20, read=[gate])
killer.join()
first, again, failed, refused = (outcomes.pop(COUNT // 2) for _ in odd)
assert first.result.stdout == again.result.stdout == b"through\n"
assert (failed.result.exit_code, failed.error) == (1, None) and isinstance(refused.error, stile.Denied)
assert [(one.result.stdout, one.files) for one in outcomes] == [
    (b"\0%d" % n, {"out": b"%d\n" % (2 * n + 2)}) for n in range(COUNT)]
assert all("expr" in str(one.audit) for one in outcomes)
(broken,) = stile.ray.map([Task(["true"])], retries=1, progress=False, memroy=1)
assert isinstance(broken.error, stile.SandboxFailed) and "memroy" in str(broken.error)
protected, late, mistyped = stile.ray.map([
    Task(["cat", ".envrc"], {".envrc": "own"}),
    Task(["sh", "-c", "mkdir d; echo part >out; sleep 600"], {}, ["d", "out"], timeout=3),
    Task(["true"], env={"N": 1})], progress=False)
assert protected.result.stdout == b"own" and isinstance(mistyped.error, stile.Invalid)
assert isinstance(late.error, stile.Timeout) and late.files == {"out": b"part\n"}

actor = stile.ray.session(cpus=0.5, memory=200 << 20)
ray.get(actor.write.remote("f", b"kept"))
assert ray.get(actor.exec.remote(["cat", "f"])).stdout == b"kept"
wait_for(lambda: ray.available_resources().get("CPU") == 0.5)
assert ray.get(actor.exec.remote(["python3", "-c", "b'x' * (400 << 20)"])).fields["limit"] == "memory"
try:
    sys.exit(f"not refused: {ray.get(actor.read.remote('none'))}")
except stile.NotFound as error:
    assert error.result.status == "not_found"
ray.get(actor.close.remote())
wait_for(lambda: ray.available_resources().get("CPU") == 1)
ray.shutdown()
cluster.shutdown()
wait_for(lambda: not [name for name in names() if name.startswith("stile") or name == "sleep"])
assert not list(Path(os.environ["TMPDIR"]).glob("stile-scratch-*/*"))
