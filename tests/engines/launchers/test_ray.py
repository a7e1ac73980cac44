"""A real Ray cluster of one node, by each recipe of docs/containers-and-clusters.md, and none."""

import json
import os
from pathlib import Path

from tests.engines import harness
from tests.engines.launchers import checks
from tests.engines.transformers import environment
from tests.support import TRACER, Counts

HERE = Path(__file__).parent


def tracing(scenario, job):
    """The three variables of the recipes, with a folder and a launch named after the job."""
    folder = harness.folder_of("launchers") / scenario / "traces" / job
    return {"LD_PRELOAD": str(TRACER), "VLMTRACE_DIR": str(folder), "VLMTRACE_LAUNCH": job}


def run_cluster(scenario, cluster, jobs):
    python, env = environment.prepare_with("ray", HERE / "requirements.txt")
    env["PYTHONPATH"] += f"{os.pathsep}{HERE}"
    env.update(LD_PRELOAD=None, VLMTRACE_DIR=None, OMP_NUM_THREADS=1)
    # Ray preloads jemalloc, for whose thread-local data the simulator's LD_AUDIT leaves no room.
    env["GLIBC_TUNABLES"] = "glibc.rtld.optional_static_tls=16384"
    plan = json.dumps({"cluster": cluster, "jobs": jobs})
    command = [python, HERE / "ray_cluster.py", plan]
    run = harness.run_engine("launchers", scenario, command, gpus="4GiB,4GiB", env=env)
    if run.status != 0 or any(f"{job['arguments'][0]}_actor1_pid" not in run.facts for job in jobs):
        raise AssertionError(f"the actors did not run:\n{run.stdout}{run.stderr}")
    return run


class TracedJob(checks.RayJob):
    def test_counts_equal_the_books(self):
        processes = {process["pid"]: process for process in self.report()["processes"]}
        for pid in (self.own(0, "pid"), self.own(1, "pid")):
            self.assertEqual(Counts.of(processes[pid]), self.engine.booked_counts(pid))


class StartedWithThePreload(TracedJob, harness.EngineTestCase):
    job = "cluster"

    @classmethod
    def setUpClass(cls):
        jobs = [{"arguments": [cls.job], "env": {}}]
        cls.engine = run_cluster("ray-start", tracing("ray-start", cls.job), jobs)


class StartedWithoutIt(TracedJob, harness.EngineTestCase):
    """The first job has the preload on its driver alone. The second has it in its runtime_env."""

    job = "runtime"

    @classmethod
    def setUpClass(cls):
        runtime_env = json.dumps({"env_vars": tracing("ray-job", cls.job)})
        jobs = [
            {"arguments": ["driver"], "env": tracing("ray-job", "driver")},
            {"arguments": [cls.job, runtime_env], "env": {}},
        ]
        cls.engine = run_cluster("ray-job", {}, jobs)

    def test_a_preload_on_the_driver_does_not_reach_the_actors(self):
        for actor in (0, 1):
            pid = self.engine.facts[f"driver_actor{actor}_pid"]
            self.assertGreater(self.engine.booked_counts(pid).allocations, 0)
            self.assertNotIn(f"vlmtrace: pid {pid}", self.engine.stderr)
        self.assertEqual(list(self.engine.folder.glob("driver/*.vlmt")), [])
