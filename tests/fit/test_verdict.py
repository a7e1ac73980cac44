"""What `fit` answers, for programs whose needs are plain arithmetic."""

import json

from tests.fit.case import OVERHEAD_MIB, FitTestCase
from tests.support import MIB, analyze, json_report

CARD = ("--gpu", "10000MiB")


class Scripts(FitTestCase):
    def test_the_margin_is_what_the_peak_leaves(self):
        fit = self.answer(*CARD, *self.script('take(4000, "llm_weights"); profile(2000, None)'))
        self.assertEqual((fit["verdict"], fit["weights_bytes"]), ("fits", 4000 * MIB))
        self.assertEqual(fit["margin_bytes"], (10000 - 6000 - OVERHEAD_MIB) * MIB)
        self.assertIn("only the card's size is known", self.words())

    def test_a_margin_within_the_error_settles_nothing(self):
        fit = self.answer(*CARD, *self.script(f"take({10000 - OVERHEAD_MIB - 200})"))
        self.assertEqual((fit["verdict"], fit["margin_bytes"]), ("unknown", 200 * MIB))

    def test_a_failure_does_not_fit_however_narrow(self):
        fit = self.answer(*CARD, *self.script(f"take({10000 - OVERHEAD_MIB + 2})"))
        self.assertEqual((fit["verdict"], fit["margin_bytes"]), ("does-not-fit", -2 * MIB))

    def test_the_tightest_gpu_counts(self):
        fit = self.answer("--gpu", "2x10000MiB", *self.script("take(100); use(1); take(5000)"))
        self.assertEqual(fit["margin_bytes"], (5000 - OVERHEAD_MIB - 400) * MIB)

    def test_cache_that_a_small_tensor_pins_is_nothing_to_spare(self):
        """On a GPU that is smaller by the error, the second segment has no room."""
        source = """
first = take(5000); tensor(first, 5000); tensor(first, -5000); tensor(first, 2, "llm_weights")
release(*tensor_or_die(4400, "llm_activations"))"""
        self.assertEqual(self.answer("--gpu", "20GiB", *self.script(source))["verdict"], "fits")
        source += '\nrelease(*tensor_or_die(1, "llm_activations"))'
        tighter = source.replace("5000", "1500").replace("4400", "7900")
        self.assertNotEqual(self.answer(*CARD, *self.script(tighter))["verdict"], "fits")

    def test_another_failure_settles_nothing_and_is_named(self):
        fit = self.answer(*CARD, *self.script("take(100); raise KeyError('layer')"))
        self.assertEqual((fit["verdict"], fit["margin_bytes"]), ("unknown", None))
        self.assertIn("KeyError: 'layer'", self.words())

    def test_a_silent_failure_is_named_by_its_status(self):
        self.answer(*CARD, *self.script("take(100); print('bye'); raise SystemExit(7)"))
        self.assertRegex(self.words(), r"ended with status 7.*Its log says: bye$")

    def test_a_script_that_ends_well_without_its_work_settles_nothing(self):
        crash = self.script("import os; take(100); os.abort()")
        for command, words in (
            (self.script("take(100); attempt(20000)"), "ran out of memory and went on"),
            ([*crash[:2], "sh", "-c", '"$@" | cat', "sh", *crash[2:]], "crashed"),
        ):
            self.assertEqual(self.answer(*CARD, *command)["verdict"], "unknown")
            self.assertIn(words, self.words())

    def test_a_command_that_uses_no_gpu_settles_nothing_in_any_format(self):
        self.assertEqual(self.answer(*CARD, "--any-command", "true")["verdict"], "unknown")
        for form in ("text", "markdown", "html"):
            result = self.fit(*CARD, "--format", form, "--any-command", "no<such>program")
            self.assertEqual(result.returncode, 4)
            self.assertRegex(result.stdout, r"(?s)Cannot tell.*cannot\srun\sno")
            self.assertEqual("<such>" in result.stdout, form == "text")


class Cards(FitTestCase):
    def device(self, name):
        self.answer("--gpu", name, *self.script("take(100)"))
        return self.report["devices"][0]["name"], self.report["devices"][0]["total_bytes"] // MIB

    def test_a_card_has_its_true_size_however_it_is_typed(self):
        for name in ("RTX4090", "rtx 4090", "4090", "NVIDIA GeForce RTX 4090", "1 x RTX-4090"):
            self.assertEqual(self.device(name), ("NVIDIA GeForce RTX 4090", 24095), name)

    def test_the_size_in_a_cards_name_is_more_than_it_has(self):
        for size, verdict in (("24GiB", "fits"), ("24GB", "unknown"), ("24 gb", "unknown")):
            fit = self.answer("--gpu", size, *self.script("take(23000)"))
            self.assertEqual(fit["verdict"], verdict)

    def test_the_driver_gives_its_attributes(self):
        source = """value = ctypes.c_int()
def ask(number): cuda.cuDeviceGetAttribute(ctypes.byref(value), number, 0); return value.value
open("seen", "w").write(str([ask(75), ask(76), ask(16)]))"""
        self.answer("--gpu", "L40S", *self.script(source))
        self.assertEqual(json.loads((self.folder / "seen").read_text()), [8, 9, 142])

    def test_every_report_of_the_run_says_that_it_was_simulated(self):
        result = self.fit("--gpu", "H100", "--folder", "kept", *self.script("take(100)"))
        self.assertIn("This was a simulation", result.stdout)
        traces, pack = self.folder / "kept" / "1" / "traces", self.folder / "pack.zip"
        analyze("pack", traces, "--anonymize", "-o", pack)
        for path in (traces, pack):
            self.assertTrue(json_report(path)["simulated"])
            for form in ("text", "markdown", "html"):
                self.assertIn(
                    "This was a simulation", analyze("report", path, "--format", form).stdout
                )

    def test_a_wrong_call_starts_nothing(self):
        for arguments, complaint in {
            ("--gpu", "H1000"): "does not know the card 'H1000'.*H100",
            ("--gpu", "A100"): "A100-80GB, A100-40GB",
            ("--gpu", "24"): "with its unit",
            ("--gpu", "9xL4"): "1 to 8 GPUs",
            ("--gpu", "L4", "--image", "4000"): "WIDTHxHEIGHT",
            ("--gpu", "L4", "--image", "0x10"): "from 1 pixel",
            ("--gpu", "L4", "--image", "60000x60000"): "160 megapixels",
            ("--gpu", "L4", "--video", "640x480"): "WIDTHxHEIGHTxFRAMES",
            ("--gpu", "L4", "--timeout", "0"): "--timeout takes",
            (): "needs --gpu",
        }.items():
            result = self.fit(*arguments, *self.server("--notes", "notes"))
            self.assertEqual((result.returncode, result.stdout), (2, ""), arguments)
            self.assertRegex(result.stderr, complaint)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["vllm"])


class Servers(FitTestCase):
    """The toy's fraction of 0.8 leaves 2000 MiB, less the overhead."""

    FLAGS = ("--gpu-memory-utilization", 0.8)
    ROOM_MIB = 2000 - OVERHEAD_MIB

    def ask(self, *options, flags=()):
        return self.answer(*CARD, *options, *self.server(*self.FLAGS, *flags))

    def test_images_and_videos_are_sent_at_their_size(self):
        for option, size in (
            ("--image", "2000x1000x2"),
            ("--video", "1000\N{MULTIPLICATION SIGN}500x8"),
        ):
            fit = self.ask(option, size)
            self.assertEqual((fit["verdict"], fit["kv_cache_tokens"]), ("fits", 40000))
            self.assertEqual(fit["margin_bytes"], (self.ROOM_MIB - 400) * MIB)

    def test_an_image_is_sent_until_the_engine_keeps_no_more_of_it(self):
        fit = self.ask("--image", "2000x1000", flags=("--keeps", 3))
        self.assertEqual(fit["margin_bytes"], (self.ROOM_MIB - 200 - 3 * 50) * MIB)

    def test_a_refused_input_settles_nothing(self):
        fit = self.ask("--image", "2000x1000", flags=("--refuse-over", 1))
        self.assertEqual(fit["verdict"], "unknown")
        self.assertIn("refused one image of 2000 x 1000: <b>too long</b>", self.words())

    def test_a_fix_has_been_run_and_clears_the_error(self):
        self.assertEqual(self.ask("--image", "5000x4000")["verdict"], "does-not-fit")
        fixes = [fix for f in self.report["findings"] for fix in f["fixes"] if fix["args"]]
        self.assertEqual({fix["checked"] for fix in fixes}, {"simulated"})
        self.assertEqual(
            self.ask("--image", "5000x4000", flags=fixes[0]["args"])["verdict"], "fits"
        )

    def test_the_largest_image_fits_and_a_quarter_more_does_not(self):
        largest = self.ask("--largest", "image")["largest"]
        self.assertEqual(largest["limit"], "memory")
        width, height = largest["width"], largest["height"]
        self.assertEqual(self.ask("--image", f"{width}x{height}")["verdict"], "fits")
        self.assertNotEqual(self.ask("--image", f"{width * 5 // 4}x{height}")["verdict"], "fits")

    def test_the_largest_video_keeps_its_frames_size(self):
        fit = self.ask("--largest", "video", "--video", "500x500x2")
        frames = (self.ROOM_MIB - fit["error_bytes"] / MIB) / 25
        self.assertEqual((fit["largest"]["width"], fit["largest"]["height"]), (500, 500))
        self.assertTrue(0.85 * frames < fit["largest"]["frames"] <= frames, fit)

    def test_the_engines_own_limit_is_told_from_memorys(self):
        for flag, words in (("--cap", "own cap"), ("--refuse-over", "refuses more")):
            largest = self.ask("--largest", "image", flags=(flag, 3))["largest"]
            self.assertEqual(largest["limit"], "engine")
            self.assertAlmostEqual(largest["width"] * largest["height"] / 3e6, 1, delta=0.1)
            self.assertIn(words, self.words())

    def test_an_engine_that_scales_every_image_alike_takes_a_large_one(self):
        largest = self.ask("--largest", "image", flags=("--cap", 0.01))["largest"]
        self.assertEqual(largest["limit"], "engine")
        self.assertGreater(largest["width"] * largest["height"], 8e6)
        self.assertIn("scales every input to one size", self.words())

    def test_a_crash_and_a_hang_are_named(self):
        for mishap, words in {
            "crashes": "ended before it was ready. Its log says: KeyError: 'no such layer'",
            "hangs": "had not started after",
            "hangs-on-images": "did not answer one image of 64 x 64",
        }.items():
            timeout = ("--timeout", 5) if "hangs" in mishap else ()
            fit = self.ask("--image", "64x64", *timeout, flags=("--mishap", mishap))
            self.assertEqual(fit["verdict"], "unknown")
            self.assertIn(words, self.words())


class Like(FitTestCase):
    def real_run(self):
        """Its neighbour holds 3000 MiB and a CUDA context of 300."""
        source = 'from toy import *; other = stranger("take(3000)"); take(8000, "llm_weights")'
        env = self.env | {"SIM_GPU_NAME": "NVIDIA L4"}
        run = self.start(self.script("")[2], "-c", source, env=env, gpus="10000MiB").finish()
        return run.folder

    def test_it_has_the_traces_card_and_neighbours(self):
        fit = self.answer("--like", self.real_run(), *self.script('take(8000, "llm_weights")'))
        (device,) = self.report["devices"]
        self.assertEqual((fit["verdict"], device["name"]), ("does-not-fit", "NVIDIA L4"))
        self.assertEqual(
            (device["total_bytes"], device["other_processes_bytes"]), (10000 * MIB, 3300 * MIB)
        )
        fix = self.report["findings"][0]["fixes"][0]
        self.assertEqual(
            (fix["change"]["kind"], fix["checked"]), ("remove-other-process", "simulated")
        )

    def test_the_neighbours_stay_on_another_card(self):
        self.answer("--like", self.real_run(), "--gpu", "L40S", *self.script("take(100)"))
        (device,) = self.report["devices"]
        self.assertEqual(
            (device["name"], device["other_processes_bytes"]), ("NVIDIA L40S", 3300 * MIB)
        )

    def test_the_command_never_comes_from_the_trace(self):
        result = self.fit("--like", self.real_run(), "--any-command")
        self.assertEqual(result.returncode, 2)
        self.assertIn("needs a command", result.stderr)
