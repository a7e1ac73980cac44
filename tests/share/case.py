"""The launches that are packed, drawn and exported: recorded ones, and one with hostile names."""

import shutil
import zipfile

from tests.format import reader
from tests.report.case import ReportTestCase
from tests.support import ROOT, analyze

TWO_RANKS = "engines/vllm/recorded/0.10.2-large-image"
FRAGMENTED = "gpu/recorded/fragmentation"
FOUNDING = (
    "engines/lmdeploy/recorded/a100-loaded-twice",
    "engines/llama_cpp/recorded/attention-matrix",
    "engines/vllm/recorded/0.10.2-l40s-video",
    "engines/vllm/recorded/0.10.2-a100-default",
    "engines/lmdeploy/recorded/a10g-deepseek-v3",
)
VARIED = (
    TWO_RANKS,
    FRAGMENTED,
    *FOUNDING[:2],
    "engines/vllm/recorded/0.35.0-internvl-expandable",
    "engines/vllm/recorded/0.35.0-sleep",
    "engines/vllm/recorded/0.10.2-long-context",
    "engines/sglang/recorded/qwen",
    "engines/launchers/recorded/TwoHosts",
    "gpu/recorded/graphs",
    "gpu/recorded/leak",
)

HOSTILE = (
    "</script><img src=x onerror=alert(1)><!-- [link](http://example.invalid) ``` | *em* @someone"
    " #1 www.example.invalid $$x$$ ;\"' &amp; \x1b[2J\u202e\n# heading"
)
# The name becomes a function, a file, a mark and part of the command.
HOSTILE_SCRIPT = f"""
    name = {HOSTILE!r}
    def work(mib):
        return take(mib, "vision_activations")
    work.__code__ = work.__code__.replace(co_name=name, co_filename=name)
    mark(name)
    work(5000)
    work(30000)
"""


def readable_contents(pack, scratch):
    """Every byte of a pack, with its traces decompressed."""
    with zipfile.ZipFile(pack) as archive:
        parts = [name.encode() + archive.read(name) for name in archive.namelist()]
        archive.extractall(scratch)
    for trace in scratch.glob("*.vlmt"):
        parts += [records for *_, records in reader.chunks(trace.read_bytes())]
    return b"\n".join(parts)


def verdict(report):
    """What a pack must keep, with no name in it."""
    failure = report["failure"] or {}
    sizes = [
        {name: value for name, value in part.items() if name.endswith(("_bytes", "phases"))}
        for part in (failure, *report["devices"], *report["processes"])
    ]
    findings = [(f["id"], [fix["args"] for fix in f["fixes"]]) for f in report["findings"]]
    return report["outcome"], findings, failure.get("phase"), sizes


class ShareTestCase(ReportTestCase):
    def recorded(self, name):
        folder = self.scratch()
        shutil.copytree(ROOT / "tests" / name, folder, dirs_exist_ok=True)
        for archive in folder.glob("*.tar.xz"):
            shutil.unpack_archive(archive, folder)
        return folder

    def hostile(self):
        command = HOSTILE.replace("\n", " ")
        env = {"VLMTRACE_LAUNCH": f"toy|1|{command}", "CUDA_MODULE_LOADING": HOSTILE}
        return self.play(HOSTILE_SCRIPT, env=env).folder

    def output(self, *arguments, env=None):
        result = analyze(*arguments, env=env)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def written(self, name, *arguments):
        path = self.scratch() / name
        self.output(*arguments, "-o", path)
        return path
