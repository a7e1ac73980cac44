"""The `vlmtrace` command: becomes the real one, which lies beside its library."""

import contextlib
import os
import signal
import sys
from pathlib import Path


def undo_locale_coercion() -> None:
    """Python sets LC_CTYPE in the C locale. The kernel still has the first environment."""
    with contextlib.suppress(OSError):
        first = Path("/proc/self/environ").read_bytes().split(b"\0")
        os.environb.pop(b"LC_CTYPE", None)
        for name, _, value in (entry.partition(b"=") for entry in first):
            if name == b"LC_CTYPE":
                os.environb[name] = value


def main() -> None:
    undo_locale_coercion()
    # Python ignores these, and a traced program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    command = Path(__file__).resolve().parent / "bin" / "vlmtrace"
    try:
        os.execv(command, ["vlmtrace", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"vlmtrace: cannot run {command}: {error.strerror}")


if __name__ == "__main__":
    main()
