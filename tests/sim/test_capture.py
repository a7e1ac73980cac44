"""Stream capture forbids what NVIDIA's does, and graph memory is taken at launch."""

from concurrent.futures import ThreadPoolExecutor

from tests.sim.harness import INVALID_VALUE, MIB, OUT, SimTestCase, isolated, words

GLOBAL, THREAD_LOCAL, RELAXED = 0, 1, 2
UNSUPPORTED, INVALIDATED, IMPLICIT = 900, 901, 906
AUTO_FREE = 1


class CaptureTestCase(SimTestCase):
    def begin(self, mode=GLOBAL):
        self.stream = self.cu.get("cuStreamCreate", 0)
        self.cu.do("cuStreamBeginCapture_v2", self.stream, mode)

    def end_status(self):
        return self.cu.cuStreamEndCapture(self.stream, words(0))


class Capture(CaptureTestCase):
    def allocate(self, thread_mode):
        self.cu.do("cuCtxSetCurrent", self.cu.get("cuDevicePrimaryCtxRetain", 0))
        mode = words(thread_mode)
        self.cu.do("cuThreadExchangeStreamCaptureMode", mode)
        status = self.cu.cuMemAlloc_v2(words(0), MIB)
        self.cu.do("cuThreadExchangeStreamCaptureMode", mode)
        return status

    @isolated
    def test_the_two_modes_decide_who_may_allocate(self):
        self.start()
        forbidden = {
            (GLOBAL, GLOBAL, "same"),
            (GLOBAL, GLOBAL, "other"),
            (GLOBAL, THREAD_LOCAL, "same"),
            (THREAD_LOCAL, GLOBAL, "same"),
            (THREAD_LOCAL, THREAD_LOCAL, "same"),
        }
        modes = (GLOBAL, THREAD_LOCAL, RELAXED)
        with ThreadPoolExecutor(1) as other:
            for case in ((c, t, who) for c in modes for t in modes for who in ("same", "other")):
                capture_mode, thread_mode, who = case
                self.begin(capture_mode)
                if who == "same":
                    status = self.allocate(thread_mode)
                else:
                    status = other.submit(self.allocate, thread_mode).result()
                expected = (UNSUPPORTED, INVALIDATED) if case in forbidden else (0, 0)
                self.assertEqual((status, self.end_status()), expected, case)

    @isolated
    def test_harmless_queries_leave_the_capture_alone(self):
        self.start()
        self.begin()
        self.free_bytes()
        self.assertEqual(self.cu.cuStreamIsCapturing(None, words(0)), IMPLICIT)
        self.assertEqual(self.cu.get("cuStreamIsCapturing", self.stream, OUT), 1)
        self.assertEqual(self.end_status(), 0)

    @isolated
    def test_calls_that_end_a_capture_on_real_hardware_do_here(self):
        self.start()
        pool = self.cu.get("cuDeviceGetMemPool", 0)
        for mode, call in (
            (GLOBAL, lambda: self.cu.cuMemPoolGetAttribute(pool, 5, words(0))),
            (RELAXED, lambda: self.cu.cuStreamGetDevice(self.stream, words(0))),
            (RELAXED, lambda: self.cu.cuStreamSynchronize(self.stream)),
            (RELAXED, self.cu.cuCtxSynchronize),
        ):
            self.begin(mode)
            self.assertEqual((call(), self.end_status()), (UNSUPPORTED, INVALIDATED))

    @isolated
    def test_stream_zero_can_be_captured_only_in_the_per_thread_form(self):
        self.start()
        self.assertEqual(self.cu.cuStreamBeginCapture_v2(None, GLOBAL), UNSUPPORTED)
        self.cu.do("cuStreamBeginCapture_v2_ptsz", None, GLOBAL)
        self.assertEqual(self.cu.get("cuStreamIsCapturing", 2, OUT), 1)

    @isolated
    def test_an_event_draws_another_stream_in(self):
        self.start()
        side, event = self.cu.get("cuStreamCreate", 1), self.cu.get("cuEventCreate", 0)
        self.begin()
        self.cu.do("cuEventRecord", event, self.stream)
        self.cu.do("cuStreamWaitEvent", side, event, 0)
        self.assertEqual(self.cu.get("cuStreamIsCapturing", side, OUT), 1)
        self.assertEqual(self.end_status(), 0)
        self.assertEqual(self.cu.get("cuStreamIsCapturing", side, OUT), 0)


class GraphMemory(CaptureTestCase):
    @isolated
    def test_is_taken_at_launch_and_kept_until_a_trim(self):
        self.start()
        self.begin()
        for _ in range(2):
            address = self.cu.get("cuMemAllocAsync", 64 * MIB, self.stream)
            self.cu.do("cuMemFreeAsync", address, self.stream)
        graph = self.cu.get("cuStreamEndCapture", self.stream, OUT)
        executable = self.cu.get("cuGraphInstantiateWithFlags", graph, 0)
        self.cu.do("cuGraphDestroy", graph)
        self.assert_taken(0)
        for _ in range(2):
            self.cu.do("cuGraphLaunch", executable, self.stream)
        self.cu.do("cuGraphExecDestroy", executable)
        self.assert_taken(64 * MIB)
        self.assert_booked(0, 0, 0)
        self.cu.do("cuDeviceGraphMemTrim", 0)
        self.assert_taken(0)

    @isolated
    def test_must_be_freed_before_the_next_launch(self):
        self.start()
        self.begin()
        address = self.cu.get("cuMemAllocAsync", 64 * MIB, self.stream)
        graph = self.cu.get("cuStreamEndCapture", self.stream, OUT)
        plain = self.cu.get("cuGraphInstantiateWithFlags", graph, 0)
        freeing = self.cu.get("cuGraphInstantiateWithFlags", graph, AUTO_FREE)
        self.cu.do("cuGraphLaunch", plain, self.stream)
        self.assertEqual(self.cu.cuGraphLaunch(plain, self.stream), INVALID_VALUE)
        self.cu.do("cuGraphLaunch", freeing, self.stream)
        self.cu.do("cuDeviceGraphMemTrim", 0)
        self.assert_taken(64 * MIB)
        self.cu.do("cuMemFree_v2", address)
        self.cu.do("cuDeviceGraphMemTrim", 0)
        self.assert_taken(0)
