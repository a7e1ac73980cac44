"""Nobody can tell `vlmtrace run` from its command by signals, descriptors or the terminal."""

import contextlib
import os
import pty
import resource
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.report.case import HERE, ReportTestCase
from tests.support import ANALYZER, PATIENCE_S, SANITIZER, TRACER, clean_environment

WAITING = "import os, sys; print('pid', os.getpid()); print('ready', flush=True); sys.stdin.read()"


def state_of(pid):
    """As ps shows it, or Z once it has gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def is_busy(session):
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(int(path.name)) == session and state_of(path.name) == "R":
                return True
    return False


class StandingIn(ReportTestCase):
    def under_run(self, *command, before=(), **options):
        env = {"LD_PRELOAD": SANITIZER and TRACER, "PYTHONPATH": HERE}
        return self.start(*before, ANALYZER, "run", *command, env=env, **options)

    def python(self, script, *flags, **options):
        return self.under_run(*flags, sys.executable, "-c", script, **options)

    def wait_for_state(self, pid, states):
        deadline = time.monotonic() + PATIENCE_S / 4
        while state_of(pid) not in states:
            self.assertLess(time.monotonic(), deadline, f"{pid} is in state {state_of(pid)}")
            time.sleep(0.01)


class Endings(StandingIn):
    def test_it_dies_of_the_signal_that_its_command_died_of(self):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGPIPE, 40):
            self.expect_status(self.under_run("sh", "-c", f"kill -{number:d} $$"), -number)

    def test_it_leaves_no_core(self):
        def allow_cores():
            resource.setrlimit(
                resource.RLIMIT_CORE, resource.getrlimit(resource.RLIMIT_CORE)[1:] * 2
            )

        run = self.under_run("sh", "-c", "ulimit -c 0; kill -SEGV $$", preexec_fn=allow_cores)
        ending = os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT)
        self.assertEqual((ending.si_code, ending.si_status), (os.CLD_KILLED, signal.SIGSEGV))

    def test_a_shell_sees_128_plus_the_number(self):
        shell = ("sh", "-c", '"$@"; exit $?', "sh")
        self.expect_status(self.under_run("sh", "-c", "kill -TERM $$", before=shell), 143)

    def test_ctrl_c_stops_a_shell_loop(self):
        shell = ("bash", "-c", 'for i in 1 2; do "$@"; done; exit 0', "bash")
        run = self.python(WAITING, before=shell).wait_until_ready()
        os.killpg(run.pid, signal.SIGINT)
        self.expect_status(run, -signal.SIGINT)

    def test_its_command_ends_when_it_is_killed(self):
        forgetful = "import ctypes; ctypes.CDLL(None).prctl(1, 0); "  # as a change of user does
        for prologue in ("", forgetful):
            run = self.python(prologue + WAITING).wait_until_ready()
            os.kill(run.pid, signal.SIGKILL)
            self.wait_for_state(run.facts["pid"], "Z")

    def test_it_does_not_wait_for_what_lingers(self):
        run = self.python("from toy import *; import time; take(1); os.fork() or time.sleep(999)")
        try:
            self.assertEqual(run.child.wait(PATIENCE_S), 0)
        finally:
            os.killpg(run.pid, signal.SIGKILL)

    def stuck_in_the_post_mortem(self):
        """Nobody reads its termination log, so it cannot be opened."""
        log = self.scratch() / "log"
        os.mkfifo(log)
        script = "from toy import *; print('pid', os.getpid()); attempt(30000); ready(); exit(7)"
        run = self.python(script, "--termination-log", log).wait_until_ready()
        run.child.stdin.close()
        run.child.stdin = None
        self.wait_for_state(run.facts["pid"], "Z")
        return run

    def test_it_hears_signals_during_the_post_mortem(self):
        for number, status in ((signal.SIGTERM, 7), (signal.SIGINT, -signal.SIGINT)):
            run = self.stuck_in_the_post_mortem()
            for _ in range(100):  # the first may still count as the command's
                run.child.send_signal(number)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    run.child.wait(0.2)
            self.assertEqual(run.status, status)


class Inheritance(StandingIn):
    def test_ignored_and_blocked_signals_are_the_commands(self):
        self.skip_if_sanitized("for the thread that TSan starts, glibc takes signal 33")

        def arrange():
            for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGPIPE):
                signal.signal(number, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGTSTP])

        command = ("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")
        direct = self.run_untraced(*command, preexec_fn=arrange)
        run = self.expect_status(self.under_run(*command, preexec_fn=arrange), 0)
        self.assertEqual(run.stdout, direct.stdout)

    def test_any_signal_that_can_be_caught_reaches_the_command(self):
        for number in (signal.SIGSEGV, signal.SIGPIPE, signal.SIGTSTP, signal.SIGCONT):
            script = f"import os, signal; signal.signal({number:d}, lambda *_: os._exit(3)); "
            run = self.python(script + "print('ready', flush=True); import time; time.sleep(20)")
            os.kill(run.wait_until_ready().pid, number)
            self.expect_status(run, 3)

    def test_the_command_has_the_same_descriptors(self):
        extra = os.open(os.devnull, os.O_RDONLY)
        self.addCleanup(os.close, extra)
        command = ("ls", "/proc/self/fd")
        direct = self.run_untraced(*command, pass_fds=[extra])
        self.assertEqual(self.under_run(*command, pass_fds=[extra]).finish().stdout, direct.stdout)

    def test_a_pipe_closes_when_the_command_closes_it(self):
        run = self.python("import os; os.close(1); os.read(0, 1)")
        self.assertTrue(select.select([run.child.stdout], [], [], PATIENCE_S / 4)[0])
        self.assertEqual((run.child.stdout.read(), run.child.poll()), ("", None))

    def test_the_termination_log_may_be_the_standard_output(self):
        run = self.under_run("--termination-log", "/dev/stdout", "false")
        self.assertIn("false exited with status 1", self.expect_status(run, 1).stdout)


class JobControl(StandingIn):
    def test_it_stops_and_goes_on_with_its_command(self):
        run = self.python(WAITING).wait_until_ready()
        for continued in (run.pid, run.facts["pid"]):
            os.kill(run.facts["pid"], signal.SIGSTOP)
            self.wait_for_state(run.pid, "T")
            os.kill(continued, signal.SIGCONT)
            self.wait_for_state(run.pid, "S")
            self.wait_for_state(run.facts["pid"], "S")
        self.expect_status(run, 0)

    def converse(self, command, *turns):
        """Runs `command` from an interactive shell, and types each turn's keys at its cue."""
        env = {**clean_environment(), "VLMTRACE_DIR": str(self.scratch()), "PS1": "$?>"}
        env.update(HISTFILE=os.devnull, TERM="dumb")
        if SANITIZER:
            self.skipTest("a sanitizer has to be preloaded first")
        pid, terminal = pty.fork()
        if not pid:
            os.execvpe("bash", ["bash", "--norc", "-i"], env)
        self.addCleanup(os.waitpid, pid, 0)
        self.addCleanup(os.close, terminal)
        shown = ""
        for cue, keys in (("0>", f"{ANALYZER} run --quiet {command}\n"), *turns):
            while cue not in shown:
                self.assertTrue(select.select([terminal], [], [], PATIENCE_S / 4)[0], (cue, shown))
                shown += os.read(terminal, 4096).decode()
            shown = shown.partition(cue)[2]
            # A reader that has been told to stop takes what is typed before it next runs.
            deadline = time.monotonic() + PATIENCE_S
            while is_busy(pid):
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.01)
            os.write(terminal, keys.encode())

    def test_ctrl_z_and_fg(self):
        for wrapper in ("", "timeout 100 "):  # which makes a process group of its own
            self.converse(
                wrapper + "tr a-z A-Z",
                ("\n", "one\n"),
                ("ONE", "\x1a"),
                ("148>", "fg\ntwo\n"),
                ("TWO", "\x03"),
                ("130>", ""),
            )

    def test_ctrl_z_does_not_stop_it_if_the_command_ignores_that(self):
        command = """sh -c 'trap "" TSTP; exec tr a-z A-Z'"""
        self.converse(command, ("\n", "one\n"), ("ONE", "\x1atwo\n"), ("TWO", "\x04"), ("0>", ""))
