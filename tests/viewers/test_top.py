"""`vlmtrace top` in a terminal. tests/engines/vllm has it watch a real server."""

from tests.share.case import ShareTestCase
from tests.support import ANALYZER
from tests.viewers.terminal import Terminal


class Top(ShareTestCase):
    def setUp(self):
        script = """
            take(4096, "kv_cache")
            print("ready", flush=True)
            for line in sys.stdin:
                exec(line)
        """
        self.server = self.launch(script, gpus="20GiB,20GiB").wait_until_ready()
        self.terminal = Terminal(self, ANALYZER, "top", self.server.folder)
        self.terminal.wait_for(r"KV cache +4.0 GiB")

    def tell(self, line):
        print(line, file=self.server.child.stdin, flush=True)

    def assert_terminal_is_restored(self):
        self.assertRegex(self.terminal.wait_for("echoe"), r"\sicanon\s(?s:.*)\secho\s")
        modes = self.terminal.tmux("display", "-p", "#{alternate_on} #{cursor_flag}")
        self.assertEqual(modes, "0 1\n")

    def test_it_follows_the_launch_to_its_end(self):
        self.tell("take(2048, 'vision_weights')")
        self.terminal.wait_for(r"Vision weights +2.0 GiB")
        self.tell("other = worker('take(64)', TOY_GPU='1')")
        self.terminal.wait_for(r"(?s)2 processes running.*GPU 1")
        self.server.finish()
        self.terminal.wait_for(r"(?s)post-mortem.*status 0")
        self.assert_terminal_is_restored()

    def test_q_quits(self):
        self.terminal.tmux("send-keys", "q")
        self.terminal.wait_for("status 0")
        self.assert_terminal_is_restored()

    def test_a_small_window_keeps_the_heading(self):
        self.terminal.tmux("resize-window", "-x", "40", "-y", "6")
        self.tell("take(2048, 'kv_cache')")
        self.terminal.wait_for(r"KV cache +6.0 GiB")
        self.assertTrue(self.terminal.tmux("capture-pane", "-p").startswith("Launch "))
