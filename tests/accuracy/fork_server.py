"""Imports some modules once, then starts each program that it is sent in a forked child.

usage: fork_server.py SOCKET_FD MODULE...
"""

import gc
import importlib
import json
import os
import signal
import socket
import sys


def next_script():
    """Returns only in a child, with the script's path."""
    for module in sys.argv[2:]:
        importlib.import_module(module)
    if os.path.exists(os.environ["SIM_BOOKS"]):
        sys.exit("an import has opened the GPU, so a forked child could not")
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=int(sys.argv[1])) as judge:
        while True:
            message, streams, _, _ = socket.recv_fds(judge, 1 << 16, 3)
            if not message:
                os._exit(0)
            child = os.fork()
            for number, stream in enumerate(streams):
                if not child:
                    os.dup2(stream, number)
                os.close(stream)
            if not child:
                break
            judge.send(str(child).encode())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    sys.stdin.readline()  # the judge now has a handle on this process
    job = json.loads(message)
    os.chdir(job["folder"])
    os.environ.update(job["env"])
    sys.argv, sys.path[0] = job["words"], os.path.dirname(job["words"][0])
    return sys.argv[0]


def leave(status, program):
    """Frees what the program holds, as the interpreter's far slower shutdown would."""
    program.clear()
    for module in list(sys.modules.values()):
        if str(vars(module).get("__file__")).startswith(sys.path[0]):
            vars(module).clear()
    gc.collect()
    sys.stderr.flush()
    os._exit(status)


script, program, status = next_script(), {"__name__": "__main__"}, 0
try:
    with open(script) as source:
        code = compile(source.read(), script, "exec")
    exec(code, program)
except SystemExit as request:
    status = request.code
except Exception:
    sys.excepthook(*sys.exc_info())
    status = 1
leave(status, program)
