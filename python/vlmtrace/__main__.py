"""The `vlmtrace` command: becomes the real one, which lies beside its library."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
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
