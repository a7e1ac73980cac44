"""`make layers` on a small tree, with violations planted in it."""

import subprocess
import sys

from tests.support import ROOT, TRACER, TracedTestCase, clean_environment


def module(path, *, includes=(), calls=()):
    """A header and a source that define one function, named after them."""
    name = path.rpartition("/")[2]
    lines = [f'#include "{header}"' for header in (f"{path}.h", *includes)]
    lines += [f"extern int {callee}(void);" for callee in calls]
    lines += [f"int {name}(void) {{ return 1 {''.join(f'+ {callee}()' for callee in calls)}; }}"]
    return {f"{path}.h": f"int {name}(void);\n", f"{path}.c": "\n".join(lines) + "\n"}


SOUND = {
    **module("common/ledger/core"),
    **module("common/ledger/ledger", includes=["core.h"], calls=["core"]),
    **module("interpose/journal/journal"),
    **module("interpose/session/session", calls=["journal"]),
    **module("analyzer/read/trace", includes=["common/ledger/ledger.h"], calls=["ledger"]),
    **module("analyzer/render/export/folded", includes=["analyzer/read/trace.h"]),
    "include/vlmtrace.h": "",
    "sim/common/books.h": "",
    "sim/driver/memory.c": '#include "../common/books.h"\n#include <stdio.h>\n',
}


class Layers(TracedTestCase):
    def check(self, planted, *options, flags=()):
        tree = self.scratch()
        files = SOUND | planted
        for name, text in files.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_text(text)
        for name in files:
            if name.endswith(".c") and not name.startswith("sim/"):
                command = ["cc", *flags, "-I.", "-c", name, "-o", name.removesuffix("c") + "o"]
                subprocess.run(command, cwd=tree, check=True)
        command = [sys.executable, ROOT / "scripts/layers.py", ".", *options]
        result = subprocess.run(command, cwd=tree, capture_output=True, text=True)
        self.assertEqual((result.returncode, result.stderr), (bool(result.stdout), ""))
        return result.stdout.splitlines()[:-1]

    def test_a_sound_tree_passes(self):
        twins = module("interpose/base/keep") | module("analyzer/base/keep")
        users = module("interpose/cuda/a", calls=["keep"]) | module("analyzer/b", calls=["keep"])
        self.assertEqual(self.check(twins | users), [])

    def test_an_include_of_a_higher_layer(self):
        for spelling in ('"interpose/session/session.h"', '"../session/session.h"'):
            self.assertEqual(
                self.check({"interpose/journal/ring.h": f"\n#  include {spelling}\n"}),
                [
                    "interpose/journal/ring.h:2 includes interpose/session/session.h: "
                    "interpose/journal/ lies below interpose/session/"
                ],
            )

    def test_a_symbol_that_no_header_gives(self):
        planted = module("analyzer/read/archive", calls=["folded", "journal"])
        for flags in ([], ["-O2", "-flto"]):
            self.assertEqual(
                self.check(planted, flags=flags),
                [
                    "analyzer/read/archive.c uses folded of analyzer/render/export/folded.c: "
                    "analyzer/read/ lies below analyzer/render/",
                    "analyzer/read/archive.c uses journal of interpose/journal/journal.c: "
                    "analyzer/ may use nothing of interpose/",
                ],
            )

    def test_a_call_of_what_the_tracer_interposes_is_meant_for_its_owner(self):
        names = ["cuMemAlloc_v2", "vlmtrace_mark"]
        planted = module("interpose/base/os", calls=names)
        for name in names:
            planted |= module(f"interpose/entry/{name}")
        (fault,) = self.check(planted, "--exports", TRACER)
        self.assertIn("os.c uses vlmtrace_mark of", fault)

    def test_a_circle_of_includes_and_symbols(self):
        planted = {
            **module("analyzer/measure/a", includes=["b.h"]),
            **module("analyzer/measure/b", calls=["c"]),
            **module("analyzer/measure/c", calls=["a"]),
        }
        self.assertEqual(
            self.check(planted),
            [
                "analyzer/measure/a uses itself by way of others:",
                "    analyzer/measure/a.c:2 includes analyzer/measure/b.h",
                "    analyzer/measure/b.c uses c of analyzer/measure/c.c",
                "    analyzer/measure/c.c uses a of analyzer/measure/a.c",
            ],
        )

    def test_a_private_header(self):
        (fault,) = self.check(module("analyzer/read/peek", includes=["common/ledger/core.h"]))
        self.assertRegex(fault, "core.h: common/ledger/ offers only ledger.h")

    def test_the_fourth_loose_module(self):
        three = module("interpose/a") | module("interpose/b") | module("interpose/c")
        self.assertEqual(self.check(three), [])
        self.assertEqual(
            self.check(three | {"interpose/d.h": ""}),
            ["interpose/ may hold 3 loose modules, and has a, b, c, d"],
        )

    def test_a_folder_that_is_not_listed(self):
        (fault,) = self.check(module("analyzer/misc/things"))
        self.assertIn("analyzer/misc/ is no layer", fault)

    def test_the_simulator_and_the_product_share_nothing(self):
        planted = {
            "common/base/text.h": '#include "sim/common/books.h"\n',
            "sim/driver/pools.c": "#include <vlmtrace.h>\n",
            "sim/python/sim_vllm.py": "import os\nfrom tests.engines import install\n",
        }
        self.assertEqual(
            [fault.rpartition(": ")[2] for fault in self.check(planted)],
            [
                "common/ may use nothing of sim/",
                "sim/ may use nothing of include/",
                "sim/ may use nothing of tests/",
            ],
        )

    def test_lint_runs_it(self):
        env = clean_environment() | {"MAKEFLAGS": ""}
        plan = subprocess.check_output(["make", "-n", "lint"], cwd=ROOT, env=env, text=True)
        self.assertIn("scripts/layers.py", plan)
