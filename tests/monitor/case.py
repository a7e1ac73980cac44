"""A toy server that does as it is told, and an exporter that follows it."""

import http.client
import re
import subprocess
import time

from tests.report.case import FindingsTestCase
from tests.support import ANALYZER, PATIENCE_S, clean_environment

OBEYS = """
for line in sys.stdin:
    exec(line)
    print("ready", flush=True)
"""


def parse_metrics(text):
    """Values by name, less `vlmtrace_`, with the GPU and the phase where there are any."""
    samples = {}
    for name, labels, value in re.findall(r"(?m)^vlmtrace_(\w+)(\S*) (\d+)$", text):
        samples[" ".join([name, *re.findall(r'(?:gpu|phase)="(\w+)"', labels)])] = int(value)
    return samples


def eventually(read, is_wanted):
    deadline = time.monotonic() + PATIENCE_S
    while not is_wanted(value := read()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting, at {value}")
        time.sleep(0.1)
    return value


def tell(run, line):
    print(line, file=run.child.stdin, flush=True)
    return run.wait_until_ready()


class Exporter:
    def __init__(self, *arguments):
        self.child = subprocess.Popen(
            [ANALYZER, "metrics", *map(str, arguments)],
            env=clean_environment(),
            stderr=subprocess.PIPE,
            text=True,
        )
        lines = self.child.stderr if "--listen" in arguments else ["//:0/"]
        found = next(filter(None, (re.search(r"//(.*):(\d+)/", line) for line in lines)))
        self.address = found[1], int(found[2])

    def get(self, path="/metrics", method="GET"):
        connection = http.client.HTTPConnection(*self.address, timeout=PATIENCE_S)
        try:
            connection.request(method, path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()

    def scrape(self):
        return parse_metrics(self.get()[1])

    def wait_for(self, wanted):
        return eventually(self.scrape, lambda samples: wanted.items() <= samples.items())

    def resident_bytes(self):
        with open(f"/proc/{self.child.pid}/status") as status:
            return int(re.search(r"RssAnon:\s+(\d+)", status.read())[1]) << 10

    def stop(self):
        if self.child.returncode is None:
            self.child.terminate()
            self.child.communicate(timeout=PATIENCE_S)
        return self.child.returncode


class MonitorTestCase(FindingsTestCase):
    def server(self, first_line, **options):
        return tell(self.launch(OBEYS, **options), first_line)

    def exporter(self, *arguments):
        exporter = Exporter(*arguments)
        self.addCleanup(exporter.stop)
        return exporter
