"""What a report must say of a launch in which the second of two workers runs out of memory."""

from tests.support import analyze, json_report

FAILING_BYTES = (1 << 19) * 4096 * 4  # the large input's patches, times the output's width and type
CLOCK_ERROR_S = 3600


class RankOneFails:
    """Needs `engine`, a finished run of ranks.py on a GPU of 4 GiB and one of 6 GiB."""

    def own(self, rank, name):
        return self.engine.facts[f"rank{rank}_{name}"]

    def rank(self, number):
        return self.engine.process(self.own(number, "pid"))

    def test_the_ranks_are_one_launch(self):
        report = self.engine.report()
        self.assertEqual(report["launches_found"], 1)
        self.assertEqual([self.rank(number)["rank"] for number in (0, 1)], [0, 1])
        self.assertIn("torch.distributed.run", report["command"])

    def test_the_failure_names_the_rank_its_gpu_and_the_phase(self):
        report = self.engine.report()
        failure = report["failure"]
        self.assertEqual(report["outcome"], "oom")
        self.assertEqual((failure["rank"], failure["pid"]), (1, self.own(1, "pid")))
        self.assertEqual(failure["phase"], "vision_activations")
        self.assertEqual(failure["requested_bytes"], FAILING_BYTES)
        sizes = {device["uuid"]: device["total_bytes"] for device in report["devices"]}
        self.assertGreater(sizes.pop(failure["device_uuid"]), max(sizes.values()))

    def test_the_text_leads_with_the_failing_rank(self):
        text = analyze("report", self.engine.folder).stdout
        self.assertRegex(text.partition("\n\n")[0], r"rank\s1\b")

    def test_each_gpu_holds_its_ranks_weights(self):
        devices = sorted(self.engine.report()["devices"], key=lambda gpu: gpu["total_bytes"])
        self.assertEqual(len(devices), 2)
        for number, device in enumerate(devices):
            reported = device["phases"]["vision_weights"]
            self.assert_within_one_percent(reported, self.own(number, "weights"))


class OneHost(RankOneFails):
    def test_the_rank_that_torchrun_ended_is_listed_as_killed(self):
        self.assertIn(f"Sending process {self.own(0, 'pid')} closing signal", self.engine.stderr)
        self.assertEqual(self.rank(0)["outcome"], "killed")
        self.assertEqual(self.rank(0)["tensor_peak_bytes"], self.own(0, "peak"))


class TwoHosts(RankOneFails):
    """Rank 0 runs out of memory too: later than rank 1, but by its own clock an hour earlier."""

    def test_the_clocks_disagree(self):
        self.assertAlmostEqual(self.own(1, "clock") - self.own(0, "clock"), CLOCK_ERROR_S, delta=60)

    def test_rank_zero_is_out_of_memory_on_its_own(self):
        failure = json_report(self.engine.folder / "node0")["failure"]
        self.assertEqual((failure["rank"], failure["requested_bytes"]), (0, FAILING_BYTES))

    def test_the_report_says_that_it_moved_a_clock(self):
        notes = [note for note in self.engine.report()["notes"] if "clock" in note]
        self.assertEqual(len(notes), 1)
        self.assertIn("node0", notes[0])

    def test_the_launch_has_the_given_name(self):
        self.assertEqual(self.engine.report()["launch"], "job-42")

    def test_each_rank_has_its_host(self):
        self.assertEqual([self.rank(number)["host"] for number in (0, 1)], ["node0", "node1"])
        self.assertEqual(self.engine.report()["failure"]["host"], "node1")


class RayJob:
    """Needs `engine`, the finished run, and `job`, the name of the job that was traced."""

    def report(self):
        return json_report(self.engine.folder / self.job)

    def own(self, actor, name):
        return self.engine.facts[f"{self.job}_actor{actor}_{name}"]

    def test_both_actors_are_in_one_launch(self):
        report = self.report()
        self.assertEqual((report["launches_found"], report["launch"]), (1, self.job))
        pids = {process["pid"] for process in report["processes"] if process["allocations"]}
        self.assertEqual(pids, {self.own(0, "pid"), self.own(1, "pid")})

    def test_the_failure_is_the_second_actors(self):
        report = self.report()
        self.assertEqual(report["outcome"], "oom")
        failure = report["failure"]
        self.assertEqual(failure["pid"], self.own(1, "pid"))
        self.assertEqual(failure["phase"], "vision_activations")
        self.assertEqual(failure["requested_bytes"], FAILING_BYTES)

    def test_the_actors_gpus_are_told_apart_though_each_is_ordinal_zero(self):
        devices = self.report()["devices"]
        self.assertEqual(len({device["uuid"] for device in devices}), 2)
        for device in devices:
            reported = device["phases"]["vision_weights"]
            self.assert_within_one_percent(reported, self.own(0, "weights"))

    def test_the_peak_equals_pytorchs(self):
        processes = {process["pid"]: process for process in self.report()["processes"]}
        self.assertEqual(processes[self.own(0, "pid")]["tensor_peak_bytes"], self.own(0, "peak"))
