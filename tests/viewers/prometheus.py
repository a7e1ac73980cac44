"""A real Prometheus with the shipped rules, and its exporter, in a private network."""

import contextlib
import json
import os
import signal
import subprocess
import time
import urllib.parse

from tests import network
from tests.engines import install
from tests.monitor.case import eventually
from tests.support import ANALYZER, PATIENCE_S, ROOT, clean_environment

SHIPPED = ROOT / "docs" / "monitoring"
PORT, EXPORTER_PORT = 9090, 9835
BOTH = f"""\
"$1" metrics "$2" --listen {EXPORTER_PORT} &
exec "$0" --config.file=prometheus.yml --storage.tsdb.path=data \
    --web.listen-address=127.0.0.1:{PORT}
"""


def program(name):
    """Later releases of Debian have promtool in a package of its own."""
    return install.from_debian("prometheus", ["^prom(etheus|tool)$"]) / name


def dashboard_queries():
    panels = json.loads((SHIPPED / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    return [query.replace("$instance", ".*").replace("$gpu", ".*") for query in queries]


class Prometheus:
    def __init__(self, pid):
        self._pid = pid

    def query(self, expression):
        """The series that it gives; none until the server is up."""
        connection = network.Connection(self._pid, PORT, PATIENCE_S)
        with contextlib.closing(connection), contextlib.suppress(ConnectionRefusedError):
            connection.request("GET", f"/api/v1/query?query={urllib.parse.quote(expression)}")
            reply = connection.getresponse()
            if reply.status != 503:
                return json.load(reply)["data"]["result"]
        return []

    def wait_for(self, expression):
        return eventually(lambda: self.query(expression), bool)

    def alerts_so_far(self):
        """Once the rules have been evaluated on a scrape that is later than this call."""
        self.wait_for(f"timestamp(vlmtrace_up) > {time.time()}")
        self.wait_for(f"timestamp(vlmtrace:floor_bytes) > {time.time() + 1}")
        fired = self.query('count_over_time(ALERTS{alertstate="firing"}[1d])')
        return {series["metric"]["alertname"] for series in fired}


@contextlib.contextmanager
def watching(traces, scratch):
    target = {"targets": [f"127.0.0.1:{EXPORTER_PORT}"]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(SHIPPED / "alerts.yml")],
        "scrape_configs": [{"job_name": "vlmtrace", "static_configs": [target]}],
    }
    (scratch / "prometheus.yml").write_text(json.dumps(config))
    command = [*network.loopback_only(), "sh", "-c", BOTH, program("prometheus"), ANALYZER, traces]
    env = {
        name: value for name, value in clean_environment().items() if name not in network.NO_PROXY
    }
    with (scratch / "prometheus.log").open("w") as log:
        child = subprocess.Popen(command, cwd=scratch, env=env, stderr=log, start_new_session=True)
    try:
        eventually((scratch / "data").exists, bool)
        yield Prometheus(child.pid)
    finally:
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()
