"""The tests leave the user's traces alone, and an engine has no network but loopback."""

import json
import os
import shutil
import subprocess
import sys

from tests import network
from tests.support import ANALYZER, ROOT, TracedTestCase, clean_environment

# Only lists what is there; it connects to nothing.
LOOK_AROUND = """\
import json, os, socket
def last_words(path):
    return [line.split()[-1] for line in open(path)] if os.path.exists(path) else []
print(json.dumps({
    "interfaces": [name for _, name in socket.if_nameindex()],
    "routes": [line.split()[0] for line in open("/proc/net/route")][1:],
    "routes6": last_words("/proc/net/ipv6_route"),
    "network": os.readlink("/proc/self/ns/net"),
    "env": dict(os.environ),
}))
"""
SERVE = """\
import http.server
server = http.server.HTTPServer(("127.0.0.1", 8000), http.server.SimpleHTTPRequestHandler)
open("name", "w").write(__import__("sys").argv[1])
print("ready", flush=True)
server.handle_request()
"""


class AloneOnLoopback:
    """Gives `look_around`, which returns the finished run of LOOK_AROUND."""

    def test_an_engine_sees_only_loopback_and_reports_no_usage(self):
        seen = json.loads(self.look_around().stdout)
        self.assertNotEqual(seen["network"], os.readlink("/proc/self/ns/net"))
        self.assertEqual(seen["interfaces"], ["lo"])
        self.assertLessEqual({*seen["routes"], *seen["routes6"]}, {"lo"})
        self.assertEqual(seen["env"]["VLLM_NO_USAGE_STATS"], "1")
        self.assertEqual(seen["env"]["HF_HUB_DISABLE_TELEMETRY"], "1")
        self.assertIn("libvlmtrace.so", seen["env"]["LD_PRELOAD"])


class Network(AloneOnLoopback, TracedTestCase):
    def look_around(self):
        return self.trace(sys.executable, "-c", LOOK_AROUND, env={"SIM_LIBRARIES": self.scratch()})

    def test_two_servers_share_a_port_and_each_is_reached(self):
        servers = {
            name: self.start(sys.executable, "-c", SERVE, name, is_engine=True).wait_until_ready()
            for name in ("first", "second")
        }
        for name, server in servers.items():
            connection = network.Connection(server.pid, 8000, timeout_s=60)
            self.addCleanup(connection.close)
            connection.request("GET", "/name")
            self.assertEqual(connection.getresponse().read().decode(), name)

    def test_no_socket_is_made_on_the_machines_network(self):
        with self.assertRaisesRegex(AssertionError, "on this machine's network"):
            network.socket_beside(os.getpid())


class DefaultFolder(TracedTestCase):
    def test_a_test_does_not_see_the_users_failure(self):
        temporary = self.scratch()
        folder = temporary / f"vlmtrace-{os.geteuid()}"
        shutil.copytree(ROOT / "tests/gpu/recorded/attention", folder)
        folder.chmod(0o700)
        before = {path: path.read_bytes() for path in folder.iterdir()}
        user = clean_environment() | {"TMPDIR": str(temporary)}
        self.assertIn(b"Out of memory", subprocess.check_output([ANALYZER, "report"], env=user))

        probe = "from tests.support import analyze; print(analyze('report').stdout)"
        tests = ["tests/run.py", "-k", "test_a_command_that_cannot_be_run", "report"]
        for env in (user, user | {"VLMTRACE_DIR": str(folder)}):
            seen = subprocess.check_output([sys.executable, "-c", probe], env=env, cwd=ROOT)
            self.assertEqual(seen.strip(), b"")
        output = subprocess.check_output([sys.executable, *tests], env=user, cwd=ROOT, text=True)
        self.assertRegex(output, r"\n1 passed, 0 failed")
        self.assertEqual({path: path.read_bytes() for path in folder.iterdir()}, before)
        self.assertEqual(list(temporary.iterdir()), [folder])

    def test_an_environment_that_leads_there_is_refused(self):
        for env in ({}, {"TMPDIR": "/tmp/"}, {"TMPDIR": "relative"}):
            with self.subTest(env), self.assertRaisesRegex(AssertionError, "user's trace folder"):
                subprocess.run([ANALYZER, "--version"], env=env)

    def test_a_command_that_leads_there_is_refused(self):
        for words in (["-i"], ["-u", "TMPDIR"], ["TMPDIR=/tmp"]):
            with self.subTest(words), self.assertRaisesRegex(AssertionError, "user's trace folder"):
                subprocess.run(["env", *words, ANALYZER, "--version"])
