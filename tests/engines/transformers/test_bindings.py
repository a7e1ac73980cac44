"""cuda-bindings looks up every function that the driver has, which is not to call any."""

from tests.engines import harness
from tests.engines.transformers.environment import ENGINE, prepare
from tests.support import MIB

SCRIPT = """
from cuda.bindings import driver
driver.cuInit(0)
print("version", driver.cuDriverGetVersion()[1])
driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
driver.cuMemAlloc(6 << 20)
"""


class Cuda13_5(harness.EngineTestCase):
    def test_the_trace_is_complete(self):
        python, env = prepare()
        env = {**env, "SIM_DRIVER_VERSION": 13050}
        run = harness.run_engine(ENGINE, "bindings", [python, "-c", SCRIPT], gpus="2GiB", env=env)
        self.assertEqual(run.facts, {"version": 13050}, run.stderr)
        self.assertTrue(run.report()["complete"])
        self.assertEqual(run.process()["peak_bytes"], 6 * MIB)
