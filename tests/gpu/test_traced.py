"""The preload tests of routes, kinds of memory and failures, on NVIDIA's driver and runtimes."""

from tests.gpu.case import OnRealGpu
from tests.preload import test_memory, test_outcomes, test_routes


class Routes(OnRealGpu, test_routes.Routes):
    pass


class Kinds(OnRealGpu, test_memory.Kinds):
    pass


class Contexts(OnRealGpu, test_memory.Contexts):
    pass


class VirtualMemory(OnRealGpu, test_memory.VirtualMemory):
    pass


class Pools(OnRealGpu, test_memory.Pools):
    pass


class Graphs(OnRealGpu, test_memory.Graphs):
    pass


class Failures(OnRealGpu, test_outcomes.Failures):
    pass
