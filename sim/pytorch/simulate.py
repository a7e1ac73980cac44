"""Prepares the simulated GPU for any engine built on PyPI's CUDA PyTorch."""

import os
import subprocess
from pathlib import Path

from tests.engines import install, standins

HERE = Path(__file__).parent
REPLACED = ("cudart", "cublas", "cublasLt", "cudnn", "nccl")


def _integer_kernels(venv, torch):
    source = HERE / "integer_kernels.cpp"

    def make(folder):
        folder.mkdir()
        compiler = os.environ.get("CXX", "c++").split()
        options = ["-std=c++20", "-O1", "-shared", "-fPIC", "-isystem", torch / "include"]
        libraries = [f"-L{torch / 'lib'}", "-ltorch_cpu", "-lc10"]
        output = folder / "kernels.so"
        subprocess.run([*compiler, *options, "-o", output, source, *libraries], check=True)

    recipe = (torch / "version.py").read_text() + source.read_text() + Path(__file__).read_text()
    return install.cached(f"{venv.name}.kernels", recipe, make) / "kernels.so"


def environment(venv, folder):
    """Builds stand-ins into `folder` for the PyTorch in `venv`, and returns their settings."""
    (packages,) = venv.glob("lib/python*/site-packages")
    nvidia = packages / "nvidia"
    real = [path for name in REPLACED for path in nvidia.glob(f"*/lib/lib{name}.so.*")]
    real += packages.glob("torchvision.libs/libcudart.*")  # vLLM calls the first that it finds
    newest_header = min(nvidia.glob("*/include/cuda.h"))  # cu13 sorts before cuda_runtime
    return {
        **standins.build(folder, real, cuda_header=newest_header),
        "SIM_TORCH_KERNELS": _integer_kernels(venv, packages / "torch"),
        "PYTHONPATH": HERE / "startup",
        "PYTHONDONTWRITEBYTECODE": None,
        "TRITON_LIBCUDA_PATH": folder,
        "PYTORCH_ALLOC_CONF": None,
        "PYTORCH_CUDA_ALLOC_CONF": None,
    }
