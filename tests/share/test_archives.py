"""A zip or a tar.gz that someone made of the folder reads as the folder does."""

import gzip
import io
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

from tests.share.case import TWO_RANKS, ShareTestCase
from tests.support import ANALYZER, analyze, json_report


class ArchivesTestCase(ShareTestCase):
    def setUp(self):
        self.folder = self.recorded(TWO_RANKS)
        self.traces = sorted(self.folder.rglob("*.vlmt"))

    def zipped(self, members):
        path = self.scratch() / "by-hand.zip"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return path


class Archives(ArchivesTestCase):
    def test_each_kind(self):
        for kind in ("zip", "gztar", "tar"):
            path = shutil.make_archive(str(self.scratch() / "a"), kind, self.folder)
            self.assertEqual(json_report(path), json_report(self.folder), kind)

    def test_other_files_and_a_macs_shadows_are_passed_over(self):
        members = {f"a/b/c/d/{path.name}": path.read_bytes() for path in self.traces}
        members |= {f"__MACOSX/a/._{path.name}": b"\0\5\26\7" for path in self.traces}
        report = json_report(self.zipped({"notes.txt": b"hello", **members}))
        self.assertEqual((report["complete"], len(report["processes"])), (True, 2))

    def test_member_paths_are_never_written(self):
        top = self.scratch()
        (top / "work").mkdir()
        names = ("../up.vlmt", f"{top}/absolute.vlmt")
        path = self.zipped({n: t.read_bytes() for n, t in zip(names, self.traces, strict=True)})
        env = {"TMPDIR": str(top / "work")}
        text = subprocess.check_output([ANALYZER, "report", path], cwd=top / "work", env=env)
        self.assertIn(b"vision-spike", text)
        self.assertEqual(list(top.rglob("*")), [top / "work"])

    def test_one_without_traces(self):
        self.assert_refused(["report", self.zipped({"notes.txt": b"hello"})], 1, "no trace")

    def test_one_that_was_cut_is_not_called_complete(self):
        path = self.zipped({path.name: path.read_bytes() for path in self.traces})
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
        self.assertFalse(json_report(path)["complete"])

    def test_a_bomb_is_refused(self):
        path = self.scratch() / "bomb.zip"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.vlmt", self.traces[0].read_bytes()[:256] + b"\1" * (100 << 20))
        self.assertIn("expands to far more", str(json_report(path)["notes"]))

    def test_a_large_gzip_of_something_else_is_refused_at_its_first_block(self):
        path = self.scratch() / "server.log.gz"
        path.write_bytes(gzip.compress(b"INFO\n" * 200_000) * 10_000)
        self.assert_refused(["report", path], 1, "server.log is not a vlmtrace trace")

    def test_a_trace_of_endless_zeros_is_cut_off(self):
        path = self.scratch() / "a.vlmt.gz"
        zeros = gzip.compress(bytes(1 << 20)) * 5000
        path.write_bytes(gzip.compress(self.traces[0].read_bytes()) + zeros)
        result = analyze("report", path)
        self.assertIn("expands to far more", result.stderr)

    def test_a_lack_of_descriptors_is_no_partial_report(self):
        path = self.zipped({f"{n}.vlmt": self.traces[0].read_bytes() for n in range(20)})
        shell = ("sh", "-c", 'ulimit -n 16; exec "$@"', "sh")
        run = self.run_untraced(*shell, ANALYZER, "report", path, status=1)
        self.assertIn("cannot be unpacked here: Too many open files", run.stderr)

    def test_what_is_passed_over_counts_too(self):
        log = tarfile.TarInfo("server.log")
        log.size = 1 << 40
        path = self.scratch() / "a.tar.gz"
        path.write_bytes(gzip.compress(log.tobuf(tarfile.GNU_FORMAT) + bytes(1 << 20)))
        self.assert_refused(["report", path], 1, "expands to far more")


class Layers(ArchivesTestCase):
    def test_a_pack_that_was_packed_again(self):
        pack = self.written("oom.zip", "pack", self.folder)
        again = self.zipped({"artifacts/OOM.ZIP": pack.read_bytes(), "job.log.gz": b"not read"})
        tarball = shutil.make_archive(str(self.scratch() / "mail"), "gztar", again.parent)
        gzipped = self.scratch() / "oom.zip.gz"
        gzipped.write_bytes(gzip.compress(pack.read_bytes()))
        for path in (again, tarball, gzipped, pack.parent):
            self.assertEqual(json_report(path), json_report(pack), path)

    def test_gzipped_traces(self):
        whole, one = json_report(self.folder), json_report(self.traces[0])
        subprocess.run(["gzip", "-r", self.folder], check=True)
        self.assertEqual(json_report(f"{self.traces[0]}.gz"), one)
        self.assertEqual(json_report(self.folder), whole)
        again = shutil.make_archive(str(self.scratch() / "a"), "zip", self.folder)
        self.assertEqual(json_report(again), whole)

    def test_a_gzipped_trace_that_was_cut_spoils_only_its_launch(self):
        cut = gzip.compress(self.traces[0].read_bytes())[:-2000]
        self.traces[0].with_suffix(".vlmt.gz").write_bytes(cut)
        self.traces[0].unlink()
        self.assertFalse(json_report(self.folder)["complete"])
        self.play("take(30000)", folder=self.folder, env={"VLMTRACE_LAUNCH": "other"})
        self.assertTrue(json_report(self.folder, "--launch", "other")["complete"])

    def test_the_limit_on_layers(self):
        path = self.zipped({"a.vlmt": self.traces[0].read_bytes()})
        for _ in range(7):
            path = self.zipped({"inner.zip": path.read_bytes()})
        self.assertTrue(json_report(path)["complete"])
        path = self.zipped({"inner.zip": path.read_bytes()})
        self.assert_refused(["report", path], 1, "over 8 layers")

    def test_layers_share_one_allowance(self):
        bomb = self.zipped({"a.vlmt": self.traces[0].read_bytes()[:256] + b"\1" * (10 << 20)})
        path = self.zipped({f"{index}.zip": bomb.read_bytes() for index in range(100)})
        self.assertIn("expands to far more", str(json_report(path)["notes"]))

    def test_trouble_inside_is_named(self):
        for name, pattern in (
            ("oom.zip", "oom.zip, in .*by-hand.zip, is not an archive"),
            ("oom.tar.xz", "holds oom.tar.xz: unpack it"),
        ):
            self.assert_refused(["report", self.zipped({name: b"hello"})], 1, pattern)

    def test_a_name_in_another_encoding(self):
        stream = io.BytesIO()
        with tarfile.open(
            fileobj=stream, mode="w", format=tarfile.GNU_FORMAT, encoding="cp1252"
        ) as tar:
            tar.add(self.folder, "r\u00e9sultats")
        path = self.zipped({"\u7ed3\u679c/a.tar": stream.getvalue()})
        self.assertEqual(json_report(path), json_report(self.folder))


class Trees(ArchivesTestCase):
    def buried(self, depth):
        top = self.scratch()
        place = top.joinpath(*"d" * depth)
        place.mkdir(parents=True)
        for path in filter(Path.is_file, self.folder.rglob("*")):
            if path.suffix in (".vlmt", ".status"):
                shutil.copy(path, place)
        return top

    def test_the_limit_on_depth(self):
        self.assertEqual(json_report(self.buried(16)), json_report(self.folder))
        self.assert_refused(["report", self.buried(17)], 1, "over 16 folders deep")

    def test_links_in_a_circle(self):
        top = self.buried(3)
        for name in "abcefg":
            (top / "d" / name).symlink_to(top)
        result = analyze("report", top)
        self.assertEqual((result.stdout, result.stderr), (self.text(self.folder), ""))
