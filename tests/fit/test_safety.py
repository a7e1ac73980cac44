"""A dry run computes garbage, so it must touch nothing that is real."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

from tests.fit import asking
from tests.fit.case import FitTestCase
from tests.support import PATIENCE_S

CARD = ("--gpu", "20GiB")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("it never happened")
        time.sleep(0.02)


class Safety(FitTestCase):
    def notes(self):
        return json.loads((self.folder / "notes").read_text())

    def survivors(self):
        return [pid for pid in self.notes()["pids"] if Path(f"/proc/{pid}").exists()]

    def test_a_command_that_is_no_server_needs_leave(self):
        for command in (
            ["touch", "ran"],
            ["sh", "-c", "touch ran; vllm serve m"],
            ["vllm", "run-batch"],
        ):
            result = self.fit(*CARD, "--", *command)
            self.assertEqual(result.returncode, 2)
            self.assertIn("--any-command", result.stderr)
        self.assertFalse((self.folder / "ran").exists())

    def test_the_machines_own_driver_is_never_loaded(self):
        source = "#include <stdio.h>\n__attribute__((constructor))"
        source += ' void f(void) { fopen("loaded", "w"); }'
        for name in ("libcuda.so.1", "libcuda.so.580.95", "libnvidia-ml.so.1"):
            command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", self.folder / name]
            subprocess.run(command, input=source, text=True, check=True)
        self.env |= {"LD_LIBRARY_PATH": self.folder, "CUDA_VISIBLE_DEVICES": "3"}
        script = self.script("ctypes.CDLL('./libcuda.so.580.95'); take(100)")
        self.assertEqual(self.answer(*CARD, *script)["verdict"], "fits")
        self.assertFalse((self.folder / "loaded").exists())

    def test_a_child_that_drops_the_simulator_cannot_call_the_real_driver(self):
        """The call is NVIDIA's check of its version, made on a file of the test's own."""
        child = """import fcntl
try: fcntl.ioctl(open("seen", "w"), 0xC04846D2, bytes(72))
except OSError as error: open("seen", "w").write(error.strerror)"""
        self.answer(
            *CARD, *self.script(f"subprocess.run([sys.executable, '-c', {child!r}], env={{}})")
        )
        self.assertEqual((self.folder / "seen").read_text(), "Permission denied")

    def test_a_server_listens_on_loopback_and_on_a_port_of_its_own(self):
        flags = ("--notes", "notes", "--host", "0.0.0.0", "--port", 8000, "--ssl-keyfile", "key")
        self.assertEqual(self.answer(*CARD, *self.server(*flags))["verdict"], "fits")
        host, port = self.notes()["address"]
        self.assertEqual(host, "127.0.0.1")
        self.assertNotEqual(port, 8000)

    def test_any_other_listener_is_on_loopback_too(self):
        source = """import socket
own = socket.create_server(("", 0)); open("seen", "w").write(own.getsockname()[0])"""
        self.answer(*CARD, *self.script(source))
        self.assertEqual((self.folder / "seen").read_text(), "127.0.0.1")

    def test_the_users_caches_stay_as_they_were_and_downloads_are_still_found(self):
        home, triton = self.scratch(), self.scratch()
        self.env |= {
            "HOME": home,
            "TMPDIR": home,
            "TRITON_CACHE_DIR": triton,
            "HF_HOME": None,
            "XDG_CACHE_HOME": None,
        }
        self.answer(*CARD, "--folder", "kept", *self.server("--notes", "notes"))
        self.assertEqual([*home.iterdir(), *triton.iterdir()], [])
        self.assertEqual(self.notes()["hub"], f"{home}/.cache/huggingface")
        self.assertEqual(sorted(os.listdir(self.folder / "kept" / "1")), ["engine.log", "traces"])

    def test_all_its_children_end_with_it(self):
        self.answer(*CARD, *self.server("--notes", "notes"))
        self.assertEqual(self.survivors(), [])

    def test_they_end_on_a_signal_too(self):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            (self.folder / "notes").unlink(missing_ok=True)
            server = self.server("--notes", "notes", "--mishap", "hangs")
            child = asking.start(*CARD, *server, folder=self.folder, env=self.env)
            wait_until((self.folder / "notes").exists)
            child.send_signal(number)
            self.assertEqual(asking.finish(child).returncode, -number)
            if number == signal.SIGKILL:
                wait_until(lambda: not self.survivors())
            self.assertEqual(self.survivors(), [])
