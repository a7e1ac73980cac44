"""The metrics, the rules and the dashboard, in Prometheus. tests/engines/vllm has them on vLLM."""

import subprocess
from pathlib import Path

from tests.monitor.case import MonitorTestCase, tell
from tests.support import analyze
from tests.viewers import prometheus


class InPrometheus(MonitorTestCase):
    def promtool(self, *arguments, text=None):
        command = [prometheus.program("promtool"), *arguments]
        result = subprocess.run(command, input=text, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_the_metrics_follow_the_conventions(self):
        folder = self.server("take(100, 'kv_cache')").folder
        self.promtool("check", "metrics", text=analyze("metrics", folder).stdout)

    def test_each_rule_fires_when_it_should(self):
        self.promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))

    def test_every_query_of_the_dashboard_has_data_and_a_failure_alerts(self):
        run = self.server("serve(900, 'kv_cache'); give_back(serve(100, 'vision_activations'))")
        with prometheus.watching(run.folder, self.scratch()) as server:
            self.assertEqual(server.alerts_so_far(), set())
            for query in prometheus.dashboard_queries():
                self.assertTrue(server.query(query), query)
            tell(run, "attempt(30000)")
            self.assertEqual(server.alerts_so_far(), {"GpuAllocationFailed"})
