"""Runs two actors with a GPU each on a Ray cluster. The second gets an input that cannot fit.

usage: ray_job.py NAME [RUNTIME_ENV_AS_JSON]
"""

import json
import sys

import ray


@ray.remote(num_cpus=0, num_gpus=1)
class Worker:
    def __init__(self):
        from shard import Shard  # the driver needs no PyTorch

        self.shard = Shard()

    def encode(self, patches):
        self.shard.encode(patches)
        return self.shard.account()


def main(name, runtime_env="null"):
    ray.init(address="127.0.0.1:6379", runtime_env=json.loads(runtime_env))
    workers = [Worker.remote() for _ in range(2)]
    accounts = ray.get([w.encode.remote(1024 * (n + 1)) for n, w in enumerate(workers)])
    for number, account in enumerate(accounts):
        for key, value in account.items():
            print(f"{name}_actor{number}_{key} {value}", flush=True)
    ray.get(workers[1].encode.remote(1 << 19))


if __name__ == "__main__":
    main(*sys.argv[1:])
