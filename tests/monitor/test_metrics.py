"""`vlmtrace metrics`: its figures, how it follows a folder, and what clients can do to it."""

import contextlib
import os
import socket
import time

from tests.monitor.case import MonitorTestCase, eventually, parse_metrics, tell
from tests.support import BUILD, MIB, PATIENCE_S, analyze

LOADED = "take(8000, 'llm_weights'); take(6000, 'kv_cache')"
FAILURES = "allocation_failures_total 0"


def once(folder):
    result = analyze("metrics", folder)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return parse_metrics(result.stdout)


def free_bytes(run):
    tell(run, "print('free', free_mib())")
    return run.facts["free"] * MIB


class Figures(MonitorTestCase):
    def test_the_gpu_adds_up(self):
        run = self.server(LOADED)
        free = free_bytes(run)
        samples = once(run.folder)
        self.assertEqual(samples["up"], 1)
        self.assertEqual(samples["memory_bytes 0 llm_weights"], 8000 * MIB)
        self.assertEqual(samples["memory_bytes 0 kv_cache"], 6000 * MIB)
        self.assertEqual((samples["free_bytes 0"], samples["headroom_bytes 0"]), (free, free))
        parts = ("memory_bytes", "cached", "untracked", "free")
        total = sum(value for name, value in samples.items() if name.startswith(parts))
        self.assertEqual((total, samples["capacity_bytes 0"]), (20000 * MIB, 20000 * MIB))

    def test_a_spike_is_seen_for_a_minute_after_it_is_over(self):
        run = self.server(LOADED)
        free = free_bytes(run)
        exporter = self.exporter(run.folder, "--listen", 0)
        tell(run, "give_back(serve(4000, 'vision_activations'))")
        over = time.monotonic()
        peak = "memory_peak_bytes 0 vision_activations"
        spike = {peak: 4000 * MIB, "headroom_min_bytes 0": free - 4000 * MIB}
        spike |= {"memory_bytes 0 vision_activations": 0, "headroom_bytes 0": free}
        exporter.wait_for(spike)
        self.assertLessEqual(spike.items(), once(run.folder).items())
        exporter.wait_for({peak: 0, "headroom_min_bytes 0": free})
        self.assertGreater(time.monotonic() - over, 59)
        self.assertEqual(once(run.folder)[peak], 0)

    def test_each_gpu_has_its_own(self):
        run = self.server(f"{LOADED}; use(1); take(100, 'kv_cache')", gpus="20000MiB,9000MiB")
        samples = once(run.folder)
        self.assertEqual(samples["memory_bytes 1 kv_cache"], 100 * MIB)
        self.assertEqual(samples["capacity_bytes 1"], 9000 * MIB)

    def test_replicas_on_one_gpu_add_up(self):
        shared = {"folder": self.scratch(), "env": {"SIM_BOOKS": self.scratch() / "books"}}
        self.server("take(3000, 'kv_cache')", **shared)
        free = free_bytes(self.server("take(2000, 'kv_cache')", **shared))
        samples = once(shared["folder"])
        self.assertEqual(samples["memory_bytes 0 kv_cache"], 5000 * MIB)
        self.assertEqual(samples["headroom_bytes 0"], free)

    def test_labels_hold_no_names(self):
        text = analyze("metrics", self.server(f"mark('secret'); {LOADED}").folder).stdout
        for line in text.splitlines():
            labels = r'\{gpu="0",(phase="[a-z_]+",)?uuid="GPU-[0-9a-f-]+"\}'
            self.assertRegex(line, rf"^(# .*|vlmtrace_up 1|vlmtrace_\w+{labels} \d+)$")


class Following(MonitorTestCase):
    def test_through_a_first_launch_a_crash_and_a_restart(self):
        folder = self.scratch() / "not yet"
        exporter = self.exporter(folder, "--listen", 0)
        self.assertEqual(exporter.address[0], "127.0.0.1")
        self.assertEqual(exporter.scrape(), {"up": 0})
        first = self.server(LOADED, folder=folder)
        exporter.wait_for({"up": 1, "memory_bytes 0 kv_cache": 6000 * MIB, FAILURES: 0})
        tell(first, "attempt(30000)").kill()
        exporter.wait_for({"up": 0, "memory_bytes 0 kv_cache": 0, FAILURES: 1})
        second = self.server("take(1000, 'kv_cache')", folder=folder)
        exporter.wait_for({"up": 1, "memory_bytes 0 kv_cache": 1000 * MIB, FAILURES: 1})
        for trace in first.traces[:1]:
            trace.unlink()
        tell(second, "attempt(30000)")
        exporter.wait_for({FAILURES: 2})
        self.assertEqual(exporter.stop(), 0)

    def test_a_file_is_replaced_whole_and_says_when_nothing_follows(self):
        run, file = self.server(LOADED), self.scratch() / "gpu.prom"
        exporter = self.exporter(run.folder, "-o", file)
        eventually(file.exists, bool)
        with file.open() as old:
            tell(run, "take(10, 'kv_cache')")
            eventually(file.read_text, lambda text: f" {6010 * MIB}\n" in text)
            self.assertEqual(parse_metrics(old.read())["memory_bytes 0 kv_cache"], 6000 * MIB)
        self.assertEqual(exporter.stop(), 0)
        self.assertEqual(parse_metrics(file.read_text())["up"], 0)
        self.assertEqual(list(file.parent.iterdir()), [file])

    def test_wrong_calls(self):
        folder = self.play("take(1)", status=0).folder
        self.assert_refused(["metrics", folder, "--listen", "http"], 2, "takes a port")
        self.assert_refused(["metrics", folder, "--listen", 70000], 2, "takes a port")
        self.assert_refused(["metrics", folder, "--listen", 0, "-o", "x.prom"], 2, "either")
        port = self.exporter(folder, "--listen", 0).address[1]
        self.assert_refused(["metrics", folder, "--listen", port], 1, "already in use")


class Clients(MonitorTestCase):
    def setUp(self):
        self.exporter = self.exporter(self.server(LOADED).folder, "--listen", 0)
        self.samples = self.exporter.scrape()

    def send(self, data):
        client = self.enterContext(socket.create_connection(self.exporter.address, PATIENCE_S))
        with contextlib.suppress(ConnectionError):
            client.sendall(data)
        return client

    def reply_to(self, data):
        try:
            return self.send(data).recv(12)
        except ConnectionError:
            return b""

    def assert_unharmed(self):
        self.assertEqual(self.exporter.scrape(), self.samples)
        self.assertLess(len(os.listdir(f"/proc/{self.exporter.child.pid}/fd")), 200)
        self.assertEqual(self.exporter.stop(), 0)

    def test_slow_ones(self):
        for _ in range(500):
            self.send(b"GET /metrics HTTP/1.1\r\nHost")
        self.assert_unharmed()

    def test_oversized_and_malformed_requests(self):
        before, filler = self.exporter.resident_bytes(), b"a" * (20 * MIB)
        for request in (
            b"GET /" + filler,
            b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * MIB,
            b"GET / HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n" + filler,
            b"GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + filler,
            b"POST /metrics HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
            b"GET /../../etc/passwd HTTP/1.1\r\n\r\n",
            b"\x16\x03\x01\x02\x00\x01\x00\r\n\r\n",
        ):
            self.assertRegex(self.reply_to(request), rb"^(HTTP/1.. [45]|$)", request[:60])
        self.assertLess(self.exporter.resident_bytes() - before, 10 * MIB)
        self.assert_unharmed()

    def test_ones_that_never_read(self):
        for _ in range(20):
            self.send(b"GET /metrics HTTP/1.1\r\n\r\n" * 1000).close()
        self.assertEqual(self.exporter.get(method="HEAD"), (200, ""))
        self.assert_unharmed()


class Soak(MonitorTestCase):
    """A sample, unless SOAK is set."""

    def test_memory_stays_flat(self):
        self.skip_if_sanitized("the sanitizer keeps freed memory")
        events = 100_000_000 if os.environ.get("SOAK") else 3_000_000
        folder, sizes, scrapes = self.scratch(), [], 0
        exporter = self.exporter(folder, "--listen", 0)
        for _ in range(4):
            run = self.start(BUILD / "bounds" / "server", events, 2000, "steady", folder=folder)
            while run.child.poll() is None:
                scrapes += bool(exporter.scrape())
                time.sleep(0.01)
            exporter.wait_for({"up": 0, "capacity_bytes 0": 20000 * MIB})
            for trace in run.traces:
                trace.unlink()
            eventually(exporter.scrape, lambda samples: "free_bytes 0" not in samples)
            sizes.append(exporter.resident_bytes())
        print(f"[{scrapes} scrapes; KiB: {[size >> 10 for size in sizes]}]", end=" ")
        self.assertLess(sizes[-1] - sizes[1], MIB)
