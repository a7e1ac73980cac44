"""A zip or a tar.gz that someone made of the folder reads as the folder does."""

import shutil
import subprocess
import zipfile

from tests.share.case import TWO_RANKS, ShareTestCase
from tests.support import ANALYZER, json_report


class Archives(ShareTestCase):
    def setUp(self):
        self.folder = self.recorded(TWO_RANKS)
        self.traces = sorted(self.folder.rglob("*.vlmt"))

    def zipped(self, members):
        path = self.scratch() / "by-hand.zip"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return path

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
