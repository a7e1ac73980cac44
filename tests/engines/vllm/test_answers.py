"""Runs each of answers.py on real vLLM, then with its first fix. ONLY=Answer_NAME picks one."""

from tests.engines import harness
from tests.engines.vllm import answers, launch
from tests.engines.vllm.scenarios import MEMORY_LINES
from tests.engines.vllm.whole_models import MODELS


def run(name, answer, fix=None):
    """Returns the run's folder, and what its client saw."""
    folder = harness.folder_of("vllm") / f"answer-{name}{'-fixed' * bool(fix)}"
    fix = fix or {"args": [], "env": {}}
    seen = launch.serve(
        MODELS[answer.model],
        folder,
        [*answer.flags, *fix["args"]],
        gpus=answer.gpus,
        steps=answer.steps,
        neighbour_mib=answer.neighbour_mib,
        files=answer.files,
        env=fix["env"],
    )
    lines = (folder / "stderr").read_text(errors="replace").splitlines(True)
    (folder / "vllm.log").write_text("".join(filter(MEMORY_LINES.search, lines)))
    return folder, seen


class Live(harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder, _ = run(cls.name, cls.answer)

    def assert_serves(self, fix):
        _, seen = run(self.name, self.answer, fix)
        self.assertEqual({status for status, _ in seen["replies"]}, {200}, seen)

    def check_the_first_fix(self):
        self.assert_serves(harness.first_fix(self.report()))

    def check_the_later_fix(self):
        fixes = (fix for finding in self.report()["findings"] for fix in finding["fixes"])
        self.assert_serves(next(fix for fix in fixes if self.answer.tried in fix["args"]))


globals().update(answers.make_cases(Live))
for case in Live.__subclasses__():
    if case.answer.sets:
        case.test_with_the_first_fix_it_serves = case.check_the_first_fix
    if case.answer.tried:
        case.test_with_a_later_fix_it_serves = case.check_the_later_fix
del case
