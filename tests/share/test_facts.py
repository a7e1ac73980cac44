"""The names of arguments, models and optimisers are hidden as frames' are, and still tell."""

import re
from fnmatch import fnmatchcase

from tests.format import reader, traces
from tests.share.case import readable_contents, verdict
from tests.share.test_private import EXPORTS, PrivacyTestCase
from tests.support import ROOT, json_report

TRAINING = """
    from toy_torch import *
    class ZebraScanner(Module):
        @classmethod
        def from_pretrained(cls):
            tensor_or_die(3000, "weights")
            return cls()
        def forward(self, {argument}, quagga, labels):
            release(*tensor_or_die(quagga.mib, "activations"))
    def {argument}():
        model, optimizer = ZebraScanner.from_pretrained(), type("Okapi8bit", (AdamW,), {{}})()
        for items in (2, 2, 2, 64):
            other = shaped(items, 5)
            other.mib = 400 * items
            model(shaped(items, *{sizes}), other, shaped(items))
    {argument}()
"""


def patterns_of_the_diagnosis():
    """Those for the names of arguments, optimisers and classes."""
    analyzer = ROOT / "analyzer"
    joined = re.sub(r'"\s+"', "", (analyzer / "measure/pass_input.c").read_text())
    texts = re.findall(r'text_matches\("(.*?)"', joined)
    for path in analyzer.glob("diagnose/forecast/*.c"):
        code = path.read_text()
        texts += re.findall(r'(?:stack_mentions|pass_input_has|is_optimizer)\([^";]*"(.*?)"', code)
        texts += re.findall(r'text_matches\("([^"]*)", (?:class_)?name\)', code)
    roles = (ROOT / "common/labels/roles.rules").read_text()
    texts += re.findall(r"^role +\w+ +class=(\S+)$", roles, re.MULTILINE)
    return sorted({pattern for text in texts for pattern in text.split("|")})


class Facts(PrivacyTestCase):
    def train(self, argument="pixel_values", sizes=(3, 224, 224), **env):
        return self.play(TRAINING.format(argument=argument, sizes=sizes), env=env).folder

    def test_anonymize_hides_them_and_the_findings_stay(self):
        for argument, sizes, kind in (
            ("pixel_values", (3, 224, 224), "image"),
            ("tapir_keyframes", (8, 3, 224, 224), "video"),
            ("tapirwaves", (16000,), "audio"),
            ("tokens", (512,), "text"),
            ("tapir_input_ids", (512,), "text"),
        ):
            with self.subTest(argument):
                folder = self.train(argument, sizes)
                pack = self.written("a.zip", "pack", folder, "--anonymize")
                contents = readable_contents(pack, self.scratch()).decode(errors="replace").lower()
                self.assert_absent(["zebra", "quagga", "okapi", "tapir"], {"pack": contents})
                original, packed = json_report(folder), json_report(pack)
                self.assertEqual(original["failure"]["input"]["kind"], kind)
                self.assertEqual(packed["failure"]["input"], original["failure"]["input"])
                self.assertEqual(verdict(packed), verdict(original))
                for field in ("account", "deficit"):
                    self.assertEqual(packed[field], original[field])

    def test_a_requests_id_is_only_in_what_stays_on_the_machine(self):
        script = """
            from toy_vllm import Worker, fail
            Worker().step(["narwhal"[::-1]], ("image", [[1, 256, 256]]), then=fail)
            sys.exit(1)
        """
        folder = self.play(script).folder
        outputs = self.shared(folder)
        self.assert_absent(["lahwran"], outputs)
        for form in ("markdown", "html", "pack"):
            self.assertIn("one image of 4096 x 4096", outputs[form].replace("\\", ""))
        self.assertIn("lahwran", self.output("report", folder))
        self.assertIn("lahwran", self.output("report", folder, "--format=markdown", "--keep-names"))

        original = json_report(folder)
        for options in ([], ["--anonymize"]):
            packed = json_report(self.written("b.zip", "pack", folder, *options))
            self.assertEqual(packed["settings"], original["settings"])
            self.assertEqual(
                packed["failure"]["input"], original["failure"]["input"] | {"request_ids": None}
            )

    def test_by_default_they_lose_only_the_user(self):
        outputs = self.shared(self.train(USER="quagga", LOGNAME="okapi", SUDO_USER="labels"))
        self.assert_absent(["quagga", "okapi"], outputs)
        for kept in ("zebrascanner", "labels", "pixel_values", "user8bit"):
            self.assertIn(kept, outputs["pack"])

    def test_a_hidden_name_matches_each_pattern_that_the_original_did(self):
        patterns = patterns_of_the_diagnosis()
        self.assertLessEqual({"*SGD*", "labels", "*pixel*", "Conv*", "*Loss"}, set(patterns))
        names = [pattern.replace("*", "qzj") for pattern in patterns]
        strings = [
            traces.record(reader.STRING, 1 + i, text=n.encode()) for i, n in enumerate(names)
        ]
        scratch = self.scratch()
        pack = self.written("a.zip", "pack", self.first_release(*strings), "--anonymize")
        self.assertNotIn(b"qzj", readable_contents(pack, scratch))
        records = reader.read(*scratch.glob("*.vlmt"))
        hidden = [record.text.decode() for record in records if record.type == reader.STRING]
        changed = [
            (name, new, pattern)
            for name, new in zip(names, hidden, strict=True)
            for pattern in patterns
            if fnmatchcase(name, pattern) != fnmatchcase(new, pattern)
        ]
        self.assertEqual(changed, [])

    def test_the_state_of_autograd_is_in_no_stack(self):
        folder = self.train()
        stack = json_report(folder)["failure"]["stack"]
        self.assertEqual(stack[-1]["function"], "<module>")
        self.assertEqual({frame["language"] for frame in stack}, {"python"})
        for form in EXPORTS:
            self.assertNotRegex(self.output("export", folder, "--to", form), r";;|; |\(null\)|\?\?")
