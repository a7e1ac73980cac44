"""Runs a command in a real terminal, tmux, on a socket of its own."""

import re
import shlex
import subprocess
import time

from tests.support import PATIENCE_S, clean_environment


class Terminal:
    def __init__(self, test, *command):
        self.test, self.socket = test, test.scratch() / "tmux"
        line = f"{shlex.join(map(str, command))}; echo status $?; stty -a; exec cat"
        self.tmux("-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24", line)
        test.addCleanup(self.tmux, "kill-server")

    def tmux(self, *arguments):
        command = ["tmux", "-S", self.socket, *arguments]
        return subprocess.check_output(command, text=True, env=clean_environment())

    def wait_for(self, pattern):
        deadline = time.monotonic() + PATIENCE_S
        while not re.search(pattern, screen := self.tmux("capture-pane", "-p", "-S", "-")):
            self.test.assertLess(time.monotonic(), deadline, f"no '{pattern}' in:\n{screen}")
            time.sleep(0.1)
        return screen
