"""Runs under torchrun. Each rank encodes a small input; rank 1 then gets one that cannot fit.

Rank 0 waits to be killed. With the argument `take-over`, it tries that input when its peer is gone.
"""

import os
import signal
import sys
import time

import torch
from shard import Shard

TOO_MANY_PATCHES = 1 << 19


def main():
    torch.distributed.init_process_group("gloo")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    rank = torch.distributed.get_rank()
    shard = Shard()
    shard.encode(1024 * (rank + 1))
    lines = [f"rank{rank}_{name} {value}\n" for name, value in shard.account().items()]
    os.write(sys.stdout.fileno(), "".join(lines).encode())  # at once: the ranks share the pipe
    torch.distributed.barrier()
    if rank == 1:
        shard.encode(TOO_MANY_PATCHES)
    if sys.argv[1:] != ["take-over"]:
        signal.pause()
    try:
        torch.distributed.barrier()
    except RuntimeError:
        time.sleep(3)  # hosts are aligned by their first use of CUDA, which is not quite together
        shard.encode(TOO_MANY_PATCHES)


if __name__ == "__main__":
    main()
