"""Starts a program on the simulated GPU: directly, or forked from a server with PyTorch."""

import contextlib
import functools
import json
import os
import select
import shutil
import signal
import socket
import tempfile
import threading
from pathlib import Path

from tests.engines.transformers import environment
from tests.support import Run

SERVER = Path(__file__).with_name("fork_server.py")
PYTORCH = ("torch", "torch._dynamo", "torch.utils.checkpoint", "safetensors.torch")
TRANSFORMERS = ("warm_transformers",)
ONE_THREAD = {"OMP_NUM_THREADS": 1, "OPENBLAS_NUM_THREADS": 1}
PATIENCE_S = 300  # only ends a hang; nothing is timed

_preparing = threading.Lock()


def prepared(prepare):
    """Calls a cached function that builds stand-ins, which two threads must not do at once."""
    with _preparing:
        return prepare()


class Process:
    """A started program. Leaving the block ends it."""

    def __init__(self, pid, stdin, stdout):
        self.pid, self.stdin, self.stdout = pid, stdin, stdout
        self._handle = os.pidfd_open(pid)
        self._watchdog = threading.Timer(PATIENCE_S, self.signal, [signal.SIGKILL])
        self._watchdog.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._watchdog.cancel()
        self.signal(signal.SIGKILL)
        self.wait()
        os.close(self._handle)

    def go_on(self):
        self.stdin.write("\n")
        self.stdin.flush()

    def signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._handle, number)

    def wait(self):
        select.select([self._handle], [], [])


@contextlib.contextmanager
def directly(command, scratch, env, tracer):
    """Its traces go to `scratch`/traces."""
    run = Run(command, scratch, gpus=env["SIM_GPUS"], env={**env, "LD_PRELOAD": tracer})
    try:
        with Process(run.pid, run.child.stdin, run.child.stdout) as process:
            process.run = run
            yield process
    finally:
        run.kill()


def python_directly(words, scratch, env, tracer):
    python, simulated = prepared(environment.prepare)
    return directly([python, *words], scratch, simulated | ONE_THREAD | env, tracer)


class Server:
    """It bears a supervisor's name, so each child is the first process of a launch of its own."""

    def __init__(self, uses_transformers, tracer):
        python, simulated = prepared(environment.prepare)
        self._scratch = Path(tempfile.mkdtemp(prefix="vlmtrace-test-"))
        program, script = (self._scratch / part / "supervisord" for part in ("bin", "script"))
        for link, target in ((program, python), (script, SERVER)):
            link.parent.mkdir()
            link.symlink_to(target)
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        renamed = ["bash", "-c", 'exec -a "$0" "$@"', python, program]
        command = [*renamed, script, theirs.fileno(), *PYTORCH, *TRANSFORMERS * uses_transformers]
        env = simulated | ONE_THREAD | {"LD_PRELOAD": tracer}
        with theirs:
            self._run = Run(command, self._scratch, env=env, pass_fds=[theirs.fileno()])
        self._asking = threading.Lock()
        # The tracer settles on its folder when it is loaded, so traced children take turns in it.
        self._turn = threading.Lock() if tracer else contextlib.nullcontext()

    def close(self):
        self._socket.close()
        self._run.kill()
        shutil.rmtree(self._scratch)

    def _fork(self, job, streams):
        with self._asking, contextlib.suppress(ConnectionError):
            socket.send_fds(self._socket, [json.dumps(job).encode()], streams)
            if pid := self._socket.recv(32):
                return int(pid)
        raise RuntimeError(f"the fork server has ended:\n{self._run.stderr}")

    @contextlib.contextmanager
    def start(self, words, scratch, env):
        """As `python_directly`."""
        env = {name: str(value) for name, value in env.items()}
        job = {"words": list(map(str, words)), "folder": str(scratch), "env": env}
        (their_input, our_input), (our_output, their_output) = os.pipe(), os.pipe()
        with self._turn, open(our_input, "w") as stdin, open(our_output) as stdout:
            with open(their_input), open(their_output, "w"), open(scratch / "stderr", "w") as log:
                pid = self._fork(job, [their_input, their_output, log.fileno()])
            try:
                with Process(pid, stdin, stdout) as process:
                    process.go_on()
                    yield process
            finally:
                for trace in self._run.folder.glob("*"):
                    (scratch / "traces").mkdir(exist_ok=True)
                    shutil.move(trace, scratch / "traces")


class Servers(contextlib.ExitStack):
    """Makes each server when it is first needed, and ends them all."""

    def __init__(self):
        super().__init__()
        self._making = threading.Lock()
        self._make = functools.cache(
            lambda *key: self.enter_context(contextlib.closing(Server(*key)))
        )

    def get(self, uses_transformers, tracer):
        with self._making:
            return self._make(uses_transformers, tracer)
