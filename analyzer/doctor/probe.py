"""Run by `vlmtrace doctor` in the user's Python; prints lines as its probe.c does."""

import platform
import sys
import sysconfig
from importlib import metadata

TENSOR_BYTES = 3 << 20


def describe() -> None:
    is_known = (
        platform.python_implementation() == "CPython"
        and (3, 9) <= sys.version_info[:2] <= (3, 15)
        and not sysconfig.get_config_var("Py_GIL_DISABLED")
    )
    remark = "" if is_known else "; its frames cannot be read, so most phases will be unknown"
    health = "ok" if is_known else "warning"
    print(f"{health} Python: {platform.python_version()}, {sys.executable}{remark}")
    try:
        version = metadata.version("torch")
    except metadata.PackageNotFoundError:
        print("absent PyTorch: not installed in that Python")
        return
    is_known = version.startswith("2.")
    print(f"ok PyTorch: {version}" if is_known else f"warning PyTorch: {version} is not 2.x")


def allocate() -> None:
    torch = __import__("torch")
    if torch.cuda.is_available():
        torch.empty(TENSOR_BYTES, dtype=torch.uint8, device="cuda")
        print(f"allocated PyTorch tensor: {TENSOR_BYTES}")
    else:
        print("warning PyTorch tensor: not tried, since this PyTorch cannot use the GPU")


if sys.argv[1:] == ["allocate"]:
    allocate()
else:
    describe()
