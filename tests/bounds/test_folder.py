"""A crash loop cannot fill the disk, and the failures that matter stay."""

import os
import signal

from tests.support import BUILD, MIB, TracedTestCase

ENDINGS = BUILD / "preload" / "endings"
ABORTED = -signal.SIGABRT  # leaves a file of over 1 MiB


class Folder(TracedTestCase):
    def setUp(self):
        self.folder = self.scratch()
        self.options = {"folder": self.folder, "env": {"VLMTRACE_MAX_FOLDER": "7M"}}

    def crash(self, how="no_failure"):
        """Returns the new trace."""
        before = set(self.folder.glob("*.vlmt"))
        self.trace(ENDINGS, how, "abort", status=ABORTED, **self.options)
        (trace,) = set(self.folder.glob("*.vlmt")) - before
        return trace

    def tidy(self):
        self.trace(ENDINGS, "no_failure", 0, **self.options)

    def test_the_oldest_go_but_not_the_first_or_the_latest_failure(self):
        first_crash, early = self.crash(), self.crash()
        ooms = [self.crash("failure") for _ in range(4)]
        crashes = [self.crash() for _ in range(8)]
        self.tidy()
        kept = [trace for trace in (first_crash, early, *ooms, *crashes) if trace.exists()]
        self.assertEqual(kept, [first_crash, ooms[0], ooms[-1], *crashes[-2:]])
        self.assertLessEqual(sum(path.stat().st_size for path in self.folder.iterdir()), 7 * MIB)

    def test_only_its_own_finished_traces_go(self):
        self.crash()
        running = self.start(ENDINGS, "no_failure", "pause", **self.options).wait_until_ready()
        renamed = self.crash()
        renamed = renamed.rename(renamed.with_stem(f"{renamed.stem}-bad"))
        foreign = self.folder / "20200101-000000-0123abcd-1-0123abcd.vlmt"
        foreign.write_bytes(b"not a trace" * 100)
        link = self.folder / "20200101-000000-fedc0123-1-0123abcd.vlmt"
        os.symlink(renamed, link)
        (live,) = self.folder.glob(f"*-{running.pid}-*.vlmt")
        crashes = [self.crash() for _ in range(8)]
        self.tidy()
        self.assertFalse(crashes[0].exists())
        self.assertEqual([path for path in (live, renamed, foreign, link) if not path.exists()], [])

    def test_restarts_within_one_launch_go_too(self):
        self.options["env"]["VLMTRACE_LAUNCH"] = "supervised"
        ooms = [self.crash("failure") for _ in range(10)]
        self.assertEqual(
            [trace.exists() for trace in ooms[:2] + ooms[-2:]], [True, False, True, True]
        )
