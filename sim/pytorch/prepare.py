"""Prepares the simulated GPU for any engine built on PyPI's CUDA PyTorch."""

import os
import subprocess
from pathlib import Path

from sim import standins

HERE = Path(__file__).parent
REPLACED = ("cudart", "cublas", "cublasLt", "cudnn", "nccl")
KERNELS_SOURCE = HERE / "integer_kernels.cpp"
KERNELS_OPTIONS = ("-std=c++20", "-O1", "-shared", "-fPIC", "-ltorch_cpu", "-lc10")


def _packages(venv: Path) -> Path:
    (packages,) = venv.glob("lib/python*/site-packages")
    return packages


def kernels_recipe(venv: Path) -> str:
    """All that the kernels are made from. They take long to build, so a caller keeps them."""
    version = (_packages(venv) / "torch" / "version.py").read_text()
    return version + KERNELS_SOURCE.read_text() + " ".join(KERNELS_OPTIONS)


def build_kernels(venv: Path, folder: Path) -> None:
    """Makes `folder`, with the kernels for the PyTorch in `venv`."""
    folder.mkdir()
    torch = _packages(venv) / "torch"
    compiler = os.environ.get("CXX", "c++").split()
    places = ["-isystem", f"{torch}/include", f"-L{torch}/lib", "-o", f"{folder}/kernels.so"]
    subprocess.run([*compiler, *places, str(KERNELS_SOURCE), *KERNELS_OPTIONS], check=True)


def environment(venv: Path, folder: Path, nvml: Path, kernels: Path) -> standins.Environment:
    """Builds stand-ins into `folder` for the PyTorch in `venv`, and returns their settings.

    `kernels` is a folder that build_kernels made.
    """
    packages = _packages(venv)
    nvidia = packages / "nvidia"
    real = [path for name in REPLACED for path in nvidia.glob(f"*/lib/lib{name}.so.*")]
    real += packages.glob("torchvision.libs/libcudart.*")  # vLLM calls the first that it finds
    newest_header = min(nvidia.glob("*/include/cuda.h"))  # cu13 sorts before cuda_runtime
    return {
        **standins.build(folder, real, nvml, cuda_header=newest_header),
        "SIM_TORCH_KERNELS": kernels / "kernels.so",
        "PYTHONPATH": HERE / "startup",
        "PYTHONDONTWRITEBYTECODE": None,
        "TRITON_LIBCUDA_PATH": folder,
        "PYTORCH_ALLOC_CONF": None,
        "PYTORCH_CUDA_ALLOC_CONF": None,
    }
