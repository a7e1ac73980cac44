"""`vlmtrace check` on what `fit` wrote. tests/engines/fit does it with a real model."""

from tests.fit.case import FitTestCase
from tests.support import analyze


class Gate(FitTestCase):
    def made(self, name, *command):
        self.fit("--gpu", "20000MiB", "-o", f"{name}.json", *command)
        return self.folder / f"{name}.json"

    def test_a_server_that_fit_stopped_passes(self):
        run = self.made("run", *self.server())
        result = analyze("check", run, "--baseline", run)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertNotIn("Note", result.stdout)

    def test_a_script_that_broke_off_fails_and_is_no_baseline(self):
        good = self.made("good", *self.script("take(100)"))
        bad = self.made("bad", *self.script("take(100); raise ValueError('bug')"))
        result = analyze("check", bad, "--baseline", good)
        self.assertEqual(result.returncode, 3)
        self.assertIn("ValueError", result.stdout)
        self.assertIn("is no baseline", analyze("check", good, "--baseline", bad).stderr)
