"""Loads the library that SIM_TORCH_KERNELS names once torch is imported, in any Python process."""

import ctypes
import os
import sys
from importlib.machinery import PathFinder


class LoadAfterTorch:
    @staticmethod
    def find_spec(name, path=None, target=None):
        spec = PathFinder.find_spec(name, path, target) if name == "torch" else None
        if spec:
            import_torch = spec.loader.exec_module

            def exec_module(module):
                import_torch(module)
                ctypes.CDLL(os.environ["SIM_TORCH_KERNELS"])

            spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, LoadAfterTorch)
