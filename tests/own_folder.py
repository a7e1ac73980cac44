"""Keeps all that the tests start away from the user's traces.

The default trace folder lies in TMPDIR. Importing this gives the process a TMPDIR of its own, drops
the user's settings, and refuses to start the product with an environment that has lost both.
"""

import atexit
import os
import re
import sys
import tempfile

_USERS = {os.path.realpath(tempfile.gettempdir()), "/tmp"}  # also fixes where scratch folders go
_OWN = tempfile.TemporaryDirectory(prefix="vlmt-")  # short, since engines put Unix sockets in it
_CLEARS = re.compile(r"\benv (-|-i|--ignore-environment) ")
_UNSETS = re.compile(r"(-u ?|--unset[= ]|unset )TMPDIR\b")
_SETS = re.compile(r"\b(TMPDIR|VLMTRACE_DIR)=([^\s;]*)")


def _refuse_the_users_folder(event, arguments):
    if event not in ("subprocess.Popen", "os.posix_spawn"):
        return
    command = " ".join(map(os.fsdecode, arguments[1]))
    given = os.environ if arguments[-1] is None else arguments[-1]
    env = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
    if "vlmtrace" not in command + env.get("LD_PRELOAD", ""):
        return
    if _CLEARS.search(command):
        env.clear()
    if _UNSETS.search(command):
        env.pop("TMPDIR", None)
    env.update(_SETS.findall(command))
    temporary = env.get("TMPDIR", "")
    is_own = os.path.isabs(temporary) and os.path.realpath(temporary) not in _USERS
    if not (is_own or env.get("VLMTRACE_DIR")):
        raise AssertionError(
            f"`{command}` would use the user's trace folder: build on clean_environment(), "
            "or set TMPDIR or VLMTRACE_DIR"
        )


for _name in [name for name in os.environ if name.startswith("VLMTRACE_")]:
    del os.environ[_name]
os.environ["TMPDIR"] = _OWN.name
atexit.register(_OWN.cleanup)
sys.addaudithook(_refuse_the_users_folder)
