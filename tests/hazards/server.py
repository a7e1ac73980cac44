"""Drives on_demand.c, and holds its trace against that of a run that nobody disturbed."""

import functools
import time

from tests.support import BUILD, PATIENCE_S, SANITIZER, TRACER, TracedTestCase, analyze

PROGRAMS = BUILD / "hazards"
MANY = 5_000  # rounds, for more than 1 MiB of chunks
BY_RUN_ALONE = {"LD_PRELOAD": SANITIZER and TRACER}  # but a sanitizer must be preloaded first


def tell(run, *lines):
    for line in lines:
        print(line, file=run.child.stdin, flush=True)
        run.wait_until_ready()
    return run


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S / 4
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("it never came to pass")
        time.sleep(0.05)


def is_traced(folder):
    result = analyze("report", folder, "--format", "json")
    return '"running"' in result.stdout and not any(
        trouble in result.stdout for trouble in ("ends early", "cut short", "damaged")
    )


def diagnosis(report):
    """What must not depend on the trace's fate."""
    (device,), lead = report["devices"], report["findings"][0]
    return {
        "outcome": report["outcome"],
        "command": report["command"],
        "requested": report["failure"]["requested_bytes"],
        "phases": device["phases"],
        "largest_holder": [frame["function"] for frame in device["holders"][0]["stack"]],
        "cause": (lead["id"], lead["evidence"], lead["fixes"]),
    }


class ServerTestCase(TracedTestCase):
    def serve(self, prefix=(), env=None, **options):
        env = {"VLMTRACE_DIR": "traces", **(env or {})}
        return self.start(*prefix, PROGRAMS / "on_demand", env=env, **options).wait_until_ready()

    def fail_and_exit(self, run):
        self.expect_status(tell(run, "work 10", "fail"), 1)
        self.assertIn("out of memory on GPU 0", run.stderr)
        return run

    @functools.cached_property
    def undisturbed(self):
        return diagnosis(self.fail_and_exit(self.serve()).report())

    def assert_as_undisturbed(self, run):
        report = run.report()
        self.assertEqual(diagnosis(report), self.undisturbed, report["notes"])
        (process,) = report["processes"]
        self.assertEqual(process["tensors"], run.facts["tensors"])
        self.assertEqual(process["allocations"], run.booked_counts(process["pid"]).allocations)
        return report

    def troubles(self, run):
        """The tracer's lines about itself."""
        usual = ("tracing to", "out of memory on", "this process holds", "for the post-mortem")
        return [line for line in run.tracer_lines if not any(part in line for part in usual)]
