"""Bad input gets one line that says what is wrong; a cut or damaged trace gives what it can."""

import random
import shutil
import signal

from tests.report.case import ReportTestCase
from tests.support import analyze, json_report

HEADER_BYTES = 256


class Refusals(ReportTestCase):
    def refuse(self, contents, pattern):
        path = self.scratch() / "a.vlmt"
        path.write_bytes(contents)
        self.assert_refused(["report", path], 1, f"a.vlmt {pattern}")
        self.assert_refused(["report", path.parent], 1, f"a.vlmt {pattern}")

    def test_missing(self):
        self.assert_refused(["report", self.scratch() / "gone.vlmt"], 1, "gone.vlmt does not exist")

    def test_empty(self):
        self.refuse(b"", "is empty")
        self.assert_refused(["report", self.scratch()], 1, "has no traces")

    def test_foreign(self):
        self.refuse(b"INFO 12-25 engine started\n" * 50, "is not a vlmtrace trace")
        self.assert_refused(["report", "/dev/zero"], 1, "not a regular file")

    def test_newer(self):
        self.refuse(b"VLMTRACE\x63\0\0\0".ljust(300, b"\0"), r"is in a newer format \(99\)")

    def test_cut_in_the_header(self):
        self.refuse(b"VLMTRACE\x01\0\0\0", "is cut short")

    def test_a_program_or_a_trace_in_place_of_a_command(self):
        trace = self.scratch() / "a.vlmt"
        trace.touch(0o755)
        for program in ("python3", "/bin/sh"):
            self.assert_refused([program, "app"], 2, "put 'vlmtrace run --' before it")
        for path in (trace, trace.parent):
            self.assert_refused([path], 2, f"did you mean 'vlmtrace report {path}'")

    def test_wrong_calls(self):
        for arguments, pattern in [
            (["reprot"], "'reprot' is not a command"),
            (["report", "--frmat", "json"], "--frmat is not an option"),
            (["report", "-x"], "-x is not an option"),
            (["report", "--format"], "--format needs a value"),
            (["report", "--format", "xml"], "text, json, markdown or html"),
            (["report", "--at", "noon"], "not 'noon'"),
            (["report", "--holders", "-1"], "takes a number"),
            (["report", "-o", "a.vlmt"], "would overwrite a trace"),
            (["report", "\u2014format", "json"], "begins with a long dash"),
            (["run", "\u2013quiet", "true"], "begins with a long dash"),
            (["run"], "needs a command"),
        ]:
            with self.subTest(arguments):
                self.assert_refused(arguments, 2, pattern)

    def test_a_model_that_gives_no_size(self):
        model = self.scratch()
        (model / "config.json").write_text('{"hidden_size": 4096,}')
        result = analyze("report", self.play("take(1)", status=0).folder, "--model", model)
        self.assertIn("no valid config.json", result.stderr)

    def test_the_case_of_an_output_name_does_not_matter(self):
        page = self.scratch() / "REPORT.HTML"
        self.text(self.play("take(1)", status=0).folder, "-o", page)
        self.assertIn("<html", page.read_text())

    def test_a_name_that_promises_another_kind_of_file_is_refused(self):
        folder, scratch = self.play("take(1)", status=0).folder, self.scratch()
        earlier = scratch / "x.PDF"
        earlier.write_text("earlier")
        self.assert_refused(["report", folder, "-o", earlier], 2, "print the .html file")
        self.assertEqual(earlier.read_text(), "earlier")
        for command in (["report", folder], ["diff", folder, folder]):
            for name in ("x.png", "x.csv", "x.json.gz"):
                self.assert_refused([*command, "-o", scratch / name], 2, "cannot write a [.]")
        self.assertEqual(list(scratch.iterdir()), [earlier])

    def test_any_other_name_gets_text_and_so_does_any_with_format_text(self):
        folder, scratch = self.play("take(1)", status=0).folder, self.scratch() / "a.pdf"
        scratch.mkdir()
        for name, *options in (["x.log"], ["x"], ["pdf"], ["x.1"], ["x.pdf", "--format", "text"]):
            self.text(folder, "-o", scratch / name, *options)
            self.assertIn("Exited normally", (scratch / name).read_text())

    def test_a_report_that_cannot_be_written(self):
        folder = self.play("take(1)", status=0).folder
        self.assert_refused(["report", folder, "-o", "/dev/full"], 1, "No space left")


class Damage(ReportTestCase):
    def copy(self, contents):
        path = self.scratch() / "copy.vlmt"
        path.write_bytes(contents)
        return path

    def allocations(self, contents):
        report = json_report(self.copy(contents))
        self.assertFalse(report["complete"])
        self.assertRegex(report["notes"][0], "copy.vlmt is (cut short|damaged)")
        return report["processes"][0]["allocations"]

    def test_a_longer_piece_of_a_cut_trace_gives_more(self):
        whole = (
            self.play("for size in range(1, 3001): take(size / 1024)", status=0)
            .traces[0]
            .read_bytes()
        )
        counts = [self.allocations(whole[: len(whole) * tenth // 10]) for tenth in range(1, 10)]
        self.assertEqual(counts, sorted(counts))
        self.assertGreater(counts[4], 3000 // 4)
        self.assertIn("incomplete", self.text(self.copy(whole[: len(whole) // 2])))

    def test_a_cut_journal_gives_its_whole_records(self):
        script = "for _ in range(1000): take(1)\nos.kill(os.getpid(), 9)"
        whole = self.play(script, status=-signal.SIGKILL).traces[0].read_bytes()
        self.assertIn(self.allocations(whole.rstrip(b"\0")[:-100]), range(990, 1000))

    def test_a_changed_journal_is_noticed(self):
        script = 'mark("landmark"); attempt(30000); os.kill(os.getpid(), 9)'
        whole = self.play(script, status=-signal.SIGKILL).traces[0].read_bytes()
        self.assertTrue(json_report(self.copy(whole))["complete"])
        report = json_report(self.copy(whole.replace(b"\x08landmark", b"\x08landmerk")))
        self.assertFalse(report["complete"])
        self.assertIn("damaged journal", report["notes"][0])

    def test_a_damaged_chunk_costs_only_itself(self):
        script = (
            "segment = take(10)\nfor _ in range(150000): tensor(segment, 1); tensor(segment, -1)\n"
        )
        whole = self.play(script + "take(30000)").traces[0].read_bytes()
        starts = [at for at in range(len(whole)) if whole.startswith(b"CHNK", at)]
        self.assertGreater(len(starts), 4)
        for offset in (0, 40):  # its header, then its contents
            damaged = bytearray(whole)
            damaged[starts[2] + offset] ^= 0xFF
            report = json_report(self.copy(damaged))
            self.assertEqual((report["complete"], report["outcome"]), (False, "oom"))
            self.assertIn(report["processes"][0]["tensors"], range(75000, 150000))

    def test_random_damage_never_crashes_the_analyzer(self):
        script = (
            'mark("m"); tensor(take(9), 2, "kv_cache"); attempt(30000); os.kill(os.getpid(), 9)'
        )
        whole = self.play(script, status=-signal.SIGKILL).traces[0].read_bytes().rstrip(b"\0")
        places = [at for at, byte in enumerate(whole) if byte or at < HEADER_BYTES]
        chance, path = random.Random(1), self.copy(b"")
        for _ in range(200):
            damaged = bytearray(whole)
            for at in chance.sample(places, 3):
                damaged[at] = chance.randrange(256)
            path.write_bytes(damaged)
            status = analyze("report", path).returncode
            self.assertIn(status, (0, 1))
            if status == 0:
                json_report(path)

    def test_a_stray_file_does_not_spoil_a_folder(self):
        run = self.play("take(1)", status=0)
        (run.folder / "stray.vlmt").touch()
        self.assertTrue(run.report()["complete"])
        self.assertIn("stray.vlmt is empty", analyze("report", run.folder).stderr)

    def test_a_copy_counts_once(self):
        run = self.play("take(1)", status=0)
        shutil.copy(run.traces[0], run.folder / "again.vlmt")
        self.assertEqual(len(run.report()["processes"]), 1)

    def test_of_copies_from_different_times_the_longest_counts(self):
        script = """
            import glob, shutil
            take(1)
            (trace,) = glob.glob("traces/*.vlmt")
            for index in range(30):
                shutil.copy(trace, f"traces/copy-{index}.vlmt")
                take(1)
            os.kill(os.getpid(), 9)
        """
        run = self.play(script, status=-signal.SIGKILL)
        self.assertEqual(run.process()["allocations"], 31)
