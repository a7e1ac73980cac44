"""Starts a Ray cluster of one node, runs ray_job.py on it, and ends the cluster.

usage: ray_cluster.py PLAN_AS_JSON

The plan has `cluster`, the variables to add for `ray start`, and `jobs`, each with its `arguments`
and the `env` to add for its driver. It needs a network of its own: see tests/network.py.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PATIENCE_S = 300  # Ray waits for ever for an actor that it cannot place
JOB = Path(__file__).with_name("ray_job.py")
RAY = [sys.executable, "-c", "from ray.scripts.scripts import main; main()"]
HEAD = ["start", "--head", "--block", "--node-ip-address=127.0.0.1", "--port=6379"]
QUIET = ["--include-dashboard=false", "--disable-usage-stats"]
SMALL = ["--num-cpus=0", "--num-gpus=2", f"--object-store-memory={100 << 20}"]


def wait_until_started(head, folder):
    while not (folder / "ray_current_cluster").exists():
        if head.poll() is not None:
            raise SystemExit(f"ray start exited with {head.returncode}")
        time.sleep(0.1)


def main(plan):
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        raise SystemExit("Ray listens on every interface: run this in a private network")
    with tempfile.TemporaryDirectory() as folder:  # short, since it holds Unix sockets
        os.environ["RAY_TMPDIR"] = folder
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
        command = [*RAY, *HEAD, *QUIET, *SMALL]
        with subprocess.Popen(command, env={**os.environ, **plan["cluster"]}) as head:
            try:
                wait_until_started(head, Path(folder) / "ray")
                for job in plan["jobs"]:
                    env = {**os.environ, **job["env"]}
                    command = [sys.executable, JOB, *job["arguments"]]
                    subprocess.run(command, env=env, timeout=PATIENCE_S)
            finally:
                head.terminate()  # it ends its own children


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
