"""Drivers after CUDA 13.0: what they add is traced, and what the tracer cannot know is said."""

from tests.preload.case import PreloadTestCase, in_use, phases_in_use
from tests.support import MIB, Counts


class Cuda13_5(PreloadTestCase):
    gpus = "4GiB,4GiB"

    def scenario(self, *arguments):
        run = self.play("new_forms", *arguments, env={"SIM_DRIVER_VERSION": 13050})
        self.assertTrue(run.report()["complete"], run)
        return run

    def test_the_third_form_of_adding_a_node(self):
        device = self.only_device(self.scenario("added_node"), "end")
        self.assertEqual(phases_in_use(device), {"cuda_graphs": 64 * MIB})

    def test_a_recapture_is_a_capture(self):
        for per_thread in (0, 2):
            device = self.only_device(self.scenario("recaptured", per_thread))
            self.assertEqual(phases_in_use(device), {"cuda_graphs": 8 * MIB, "unknown": 4 * MIB})

    def test_a_locality_domain_is_its_gpus_memory(self):
        devices = self.scenario("localized").report("end")["devices"]
        self.assertEqual([in_use(device) for device in devices], [0, 40 * MIB])


class UnknownForms(PreloadTestCase):
    def use(self, name, action, **options):
        return self.play(
            "new_forms", "future", self.programs / "future_driver.so", name, action, **options
        )

    def test_looking_one_up_leaves_the_trace_complete(self):
        for name in ("cuMemAlloc", "cuMemAlloc_v9", "cuGraphAddNode"):
            self.assert_counts(self.use(name, "keep"), Counts(1, 0, 2 * MIB, 2 * MIB))

    def test_calling_one_that_may_allocate_does_not(self):
        for name in ("cuMemAlloc", "cuMemAlloc_v9"):
            report = self.use(name, "call").report()
            self.assertFalse(report["complete"])
            self.assertIn("a form of cuMemAlloc that", " ".join(report["notes"]))

    def test_one_that_matters_only_when_it_fails_is_followed_in_full(self):
        self.assertTrue(self.use("cuModuleLoad", "call").report()["complete"])
        report = self.use("cuModuleLoad", "fail", status=1).report()
        self.assertEqual((report["outcome"], report["failure"]["call"]), ("oom", "cuModuleLoad"))
