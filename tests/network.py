"""Gives a command a network namespace that has only loopback, so it can reach nothing else."""

import functools
import http.client
import os
import shutil
import socket
import subprocess
import sys
import unittest

NO_REPORTING = {
    "DO_NOT_TRACK": 1,
    "HF_HUB_DISABLE_TELEMETRY": 1,
    "HF_HUB_OFFLINE": 1,
    "OLLAMA_NO_CLOUD": 1,
    "RAY_USAGE_STATS_ENABLED": 0,
    "VLLM_NO_USAGE_STATS": 1,
}
# A proxy is out of reach, and an engine's processes would ask it for one another.
NO_PROXY = dict.fromkeys(
    spell(f"{scheme}_proxy") for scheme in ("http", "https", "all") for spell in (str, str.upper)
)
ENVIRONMENT = {**NO_REPORTING, **NO_PROXY, "GLOO_SOCKET_IFNAME": "lo"}

_WITH_LOOPBACK = ["sh", "-c", 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"', "sh"]
_SEND_A_SOCKET = """\
import socket
made = socket.socket()
socket.send_fds(socket.socket(fileno=0), [b"."], [made.fileno()])
"""


@functools.cache
def loopback_only():
    """The words to put before a command, which keeps the process id that they start with.

    Skips the test if this machine allows no namespace.
    """
    unshare = shutil.which("unshare")
    if not unshare:
        raise unittest.SkipTest("a private network needs unshare (util-linux) and ip (iproute2)")
    for options in (["--net"], ["--net", "--map-root-user"]):
        prefix = [unshare, *options, *_WITH_LOOPBACK]
        trial = subprocess.run([*prefix, "true"], capture_output=True, text=True)
        if trial.returncode == 0:
            return prefix
    raise unittest.SkipTest(f"cannot make a private network: {trial.stderr.strip()}")


def socket_beside(pid):
    """A TCP socket in the private network of a process. It stays there, whoever holds it."""
    try:
        is_private = not os.path.samefile(f"/proc/{pid}/ns/net", "/proc/self/ns/net")
    except (FileNotFoundError, PermissionError) as error:
        raise ConnectionRefusedError(f"pid {pid} has ended") from error
    if not is_private:
        raise AssertionError(f"pid {pid} is on this machine's network")
    user = ["--user", "--preserve-credentials"] if "--map-root-user" in loopback_only() else []
    command = ["nsenter", f"--target={pid}", "--net", *user, sys.executable, "-Sc", _SEND_A_SOCKET]
    ours, theirs = socket.socketpair()
    with ours, theirs:
        sent = subprocess.run(command, stdin=theirs, capture_output=True, text=True)
        if sent.returncode:
            raise ConnectionRefusedError(f"cannot join the network of pid {pid}: {sent.stderr}")
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


class Connection(http.client.HTTPConnection):
    """To a port on the loopback of the process `pid`."""

    def __init__(self, pid, port, timeout_s):
        super().__init__("127.0.0.1", port, timeout=timeout_s)
        self._pid = pid

    def connect(self):
        self.sock = socket_beside(self._pid)
        self.sock.settimeout(self.timeout)
        self.sock.connect((self.host, self.port))
