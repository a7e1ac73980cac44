"""A pack tells what its launch tells, and nothing of who ran it."""

import json
import random
import shutil
import subprocess
import zipfile
from datetime import datetime

from tests.format import reader
from tests.format.traces import record, trace
from tests.share.case import FOUNDING, TWO_RANKS, VARIED, ShareTestCase, readable_contents, verdict
from tests.support import ANALYZER, BUILD, GIB, analyze, json_report

SERVER = BUILD / "bounds" / "server"


class Pack(ShareTestCase):
    def test_recorded_launches_keep_their_cause_and_figures(self):
        for name in VARIED:
            folder = self.recorded(name)
            expected = verdict(json_report(folder))
            for options in ([], ["--anonymize"]):
                with self.subTest(name, options=options):
                    pack = self.written("a.zip", "pack", folder, *options)
                    self.assertEqual(verdict(json_report(pack)), expected)

    def test_it_holds_every_trace_and_the_report_and_says_so(self):
        pack = self.scratch() / "a.zip"
        said = " ".join(self.output("pack", self.recorded(TWO_RANKS), "-o", pack).split())
        self.assertIn("holds report.md and 2 traces", said)
        with zipfile.ZipFile(pack) as archive:
            self.assertEqual(sum(name.endswith(".vlmt") for name in archive.namelist()), 2)
            inside = archive.read("report.md").decode()
        self.assertTrue(inside.startswith(self.output("report", pack, "--format", "markdown")))

    def test_every_command_reads_it(self):
        folder = self.recorded(TWO_RANKS)
        pack = self.written("a.zip", "pack", folder)
        self.assertIn("vision-spike", self.output("list", pack))
        self.assertIn("KV cache", self.output("top", pack))
        self.assertIn(";kv_cache;", self.output("export", "--to", "folded", pack))
        terms = json.loads(self.output("diff", folder, pack, "--format", "json"))["terms"]
        self.assertEqual({term["change_bytes"] for term in terms}, {0})
        self.assertEqual(json_report(self.written("b.zip", "pack", pack)), json_report(pack))

    def private_launch(self):
        home = self.scratch() / "marguerite"
        script = f"""
            source = "def price_forecast():\\n  take(500, 'kv_cache'); take(30000)"
            exec(compile(source, "{home}/acme_project/pipeline.py", "exec"))
            mark("customer-globex")
            price_forecast()
        """
        command = "vllm serve acme/Falcon-Eye-9B --download-dir /scratch/marguerite/hub"
        env = {"HOME": home, "USER": "marguerite", "VLMTRACE_LAUNCH": f"toy|1|{command}"}
        return self.play(script, env=env).folder

    def contents(self, folder, *options):
        return readable_contents(self.written("a.zip", "pack", folder, *options), self.scratch())

    def test_the_user_goes_even_when_another_packs_it(self):
        contents = self.contents(self.private_launch())
        self.assertNotIn(b"marguerite", contents)
        for kept in (b"/home/USER/acme_project/pipeline.py", b"price_forecast", b"Falcon-Eye"):
            self.assertIn(kept, contents)

    def test_anonymize_hides_the_model_and_the_users_code(self):
        contents = self.contents(self.private_launch(), "--anonymize")
        for name in ("marguerite", "acme", "Falcon", "price_forecast", "pipeline", "globex"):
            self.assertNotIn(name.encode(), contents)
        self.assertIn(b"vllm serve", contents)

    def test_anonymize_hides_the_family_that_an_engines_own_code_names(self):
        for name in ("lmdeploy/recorded/turbomind-qwen", "sglang/recorded/qwen"):
            contents = self.contents(self.recorded(f"engines/{name}"), "--anonymize")
            self.assertFalse(b"qwen" in contents.lower(), name)
        self.assertTrue(b"--attention-backend triton" in contents)

    def test_addresses_on_the_command_line_go(self):
        command = (
            "vllm serve Marguerite/m --host gpu07.acme.example --master-addr=10.2.3.4"
            " --dist-init-addr node7.example:5000 --x http://[fd00::7]:80/y --port 8000"
        )
        env = {"USER": "marguerite", "VLMTRACE_LAUNCH": f"toy|1|{command}"}
        pack = self.written("a.zip", "pack", self.play("take(30000)", env=env).folder)
        self.assertEqual(
            json_report(pack)["command"],
            "vllm serve USER/m --host REDACTED --master-addr=REDACTED"
            " --dist-init-addr REDACTED --x REDACTED --port REDACTED",
        )

    def test_a_users_name_stays_where_it_is_a_public_files(self):
        folder, pack = self.recorded(FOUNDING[2]), self.scratch() / "a.zip"
        self.output("pack", folder, "-o", pack, env={"USER": "intern"})
        self.assertTrue(b"/intern_vit.py" in readable_contents(pack, self.scratch()))

    def test_thinning_that_would_change_the_cause_is_refused(self):
        pack = self.scratch() / "a.zip"
        arguments = ["pack", self.recorded(FOUNDING[2]), "--max-size", "180K", "-o", pack]
        self.assert_refused(arguments, 1, "raise --max-size")
        self.assertFalse(pack.exists())

    def test_a_default_name_is_always_a_new_one(self):
        folder, here = self.play("take(30000)").folder, self.scratch()
        for options in ([], [], ["--anonymize"]):
            subprocess.run([ANALYZER, "pack", folder, *options], cwd=here, capture_output=True)
        self.assertEqual(len(list(here.glob("vlmtrace-*.zip"))), 3)
        self.assertEqual(len(list(here.glob("vlmtrace-*-anonymized.zip"))), 1)

    def test_hosts_stay_apart_under_other_names(self):
        folder = self.recorded("engines/launchers/recorded/TwoHosts")
        hosts = {process["host"] for process in json_report(folder)["processes"]}
        packed = json_report(self.written("a.zip", "pack", folder))["processes"]
        self.assertEqual({process["host"] for process in packed}, {"host-1", "host-2"})
        for host in hosts:
            self.assertNotIn(host.encode(), self.contents(folder))

    def test_history_is_thinned_to_fit_and_the_post_mortem_is_not(self):
        for how, status in (("leak", 1), ("steady", 0)):
            with self.subTest(how):
                run = self.trace(SERVER, 1_500_000, 500, how, status=status)
                self.assertGreater(run.traces[0].stat().st_size, 1_000_000)
                pack = self.scratch() / "a.zip"
                said = self.output("pack", run.folder, "--max-size", "400K", "-o", pack)
                self.assertIn("thinned", said)
                self.assertLessEqual(pack.stat().st_size, 400 << 10)
                self.assertEqual(verdict(json_report(pack)), verdict(run.report()))
                self.assertFalse(json_report(pack)["complete"])

    def thinned(self, folder):
        limit = self.written("whole.zip", "pack", folder).stat().st_size // 2
        return self.written("a.zip", "pack", folder, "--max-size", limit)

    def dropped_at(self, folder, pack, time_s):
        """Returns what the pack says that it lacks of that moment. All else must be exact."""
        ours, whole = (json_report(p, "--at", f"{time_s:.6f}s") for p in (pack, folder))
        notes = " ".join(ours["notes"])
        if "at that time were dropped" in notes:
            return "events"
        lacks_reading = "near that time were dropped, so untracked and free memory" in notes
        for gpu in (ours["devices"][0], whole["devices"][0]) if lacks_reading else ():
            gpu["untracked_and_free_bytes"] = gpu.pop("untracked_bytes") + gpu.pop("free_bytes")
        self.assertEqual(verdict(ours), verdict(whole))
        return "reading" if lacks_reading else None

    def test_a_moment_in_a_thinned_pack_is_exact_or_says_that_it_was_dropped(self):
        script = """
            take(9000, "kv_cache")
            for index in range(60_000):
                function = eval("\\n" * (index // 200) + "lambda mib: take(mib)")
                give_back(function(1 + index * 7919 % 997))
            take(30000)
        """
        run = self.play(script)
        pack, report = self.thinned(run.folder), run.report()
        start, end = (datetime.fromisoformat(report[name][:-1]) for name in ("start", "end"))
        span_s = (end - start).total_seconds()
        dropped = [self.dropped_at(run.folder, pack, span_s * n / 10) for n in range(1, 10)]
        self.assertGreater(dropped.count("events"), 4)

    def with_rare_readings(self):
        """A minute's launch, whose untracked memory grows. It peaks between two readings."""
        chance, folder = random.Random(1), self.scratch()
        records = [record(reader.DEVICE, 0, 24 * GIB)]
        for tick in range(60_000):
            if tick % 5000 == 0:
                records.append(record(reader.READING, 0, 23 * GIB - tick * 4096, 24 * GIB))
            size = 20 * GIB if tick == 22_000 else chance.randrange(1, GIB)
            records += [record(reader.ALLOC, 4096, size), record(reader.FREE, 4096)]
            records.append(record(reader.TICK, 1000))
        (folder / "a.vlmt").write_bytes(trace([b"".join(records)], alive_us=60_000_000))
        return folder

    def test_a_moment_beside_a_gap_says_that_a_nearer_reading_may_have_been_dropped(self):
        pack = self.thinned(folder := self.with_rare_readings())
        shutil.unpack_archive(pack, unpacked := self.scratch())
        (path,) = unpacked.glob("*.vlmt")
        ends_us = [one.time_us for one in reader.read(path) if one.type == reader.STATE]
        dropped = [self.dropped_at(folder, pack, (end_us + 10) / 1e6) for end_us in ends_us]
        self.assertIn("reading", dropped)

    def test_a_thinned_pack_keeps_the_reading_that_is_nearest_to_the_peak(self):
        pack = self.thinned(folder := self.with_rare_readings())
        self.assertEqual(json_report(pack)["devices"][0]["untracked_bytes"], GIB + 20_000 * 4096)
        self.assertEqual(verdict(json_report(pack)), verdict(json_report(folder)))

    def test_a_running_launch(self):
        run = self.launch("take(700, 'kv_cache'); ready()").wait_until_ready()
        report = json_report(self.written("a.zip", "pack", run.folder))
        self.assertEqual(report["outcome"], "running")
        self.assertEqual(report["devices"][0]["phases"]["kv_cache"], 700 << 20)

    def test_a_limit_that_cannot_be_met_writes_nothing(self):
        pack = self.scratch() / "a.zip"
        arguments = ["pack", self.recorded(TWO_RANKS), "--max-size", "2K", "-o", pack]
        self.assert_refused(arguments, 1, "raise --max-size")
        self.assertFalse(pack.exists())

    def test_it_does_not_write_over_its_input(self):
        pack = self.written("a.zip", "pack", self.recorded(TWO_RANKS))
        before = pack.read_bytes()
        self.assertEqual(analyze("pack", pack, "-o", pack).returncode, 2)
        self.assertEqual(pack.read_bytes(), before)
        rules = self.scratch() / "my.rules"
        rules.write_text("# mine\n")
        self.assert_refused(["report", pack, "--rules", rules, "-o", rules], 2, "overwrite")
        self.assert_refused(["report", pack, "-o", rules.with_suffix(".status")], 2, "overwrite")
