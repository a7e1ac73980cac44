"""The lead finding of each rebuilt public report is the cause that its thread arrived at."""

import re

from tests.report.case import FindingsTestCase
from tests.report.public_reports import REPORTS


class PublicReports(FindingsTestCase):
    def check(self, report):
        command = report.command and report.command.format(model=self.model(report.model_mib))
        options = {"gpus": report.gpus, "status": report.status}
        if report.neighbour_mib:
            options["env"] = self.neighbour(report.neighbour_mib, gpus=report.gpus)
        if report.group_mib:
            options["wrapper"] = self.in_group(*report.group_mib)
        ids, wanted = self.ids(report.script, command, **options), report.cause.split()
        self.assertEqual(ids[: len(wanted)], [] if report.is_missed else wanted)


for each in REPORTS:
    name = re.sub(r"\W", "_", f"test_{each.source}")
    setattr(PublicReports, name, lambda self, report=each: self.check(report))
