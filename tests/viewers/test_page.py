"""The HTML report, in Chromium."""

from tests.format.reader import ALLOC, DEVICE, FAILURE, FREE, TENSOR, TENSOR_FREE, TICK
from tests.format.traces import record, trace
from tests.report.test_replays import BY_TORCH, OUT_OF_MEMORY, SEGMENT, stack
from tests.share.case import FOUNDING, FRAGMENTED, TWO_RANKS, ShareTestCase
from tests.support import BUILD, GIB, MIB, json_report
from tests.viewers.browser import Browser

# The share of the large chart's height that lies above the topmost pixel of a layer's colour.
TOPMOST = """(title => {
    const canvas = document.querySelector("canvas.large"), { width, height } = canvas;
    const colour = parseInt(data.series.find((kind) => kind.title === title).colour.slice(1), 16);
    const pixels = canvas.getContext("2d").getImageData(0, 0, width, height).data;
    for (let at = 0; at < pixels.length; at += 4)
        if ((pixels[at] << 16 | pixels[at + 1] << 8 | pixels[at + 2]) === colour)
            return at / 4 / width / height;
})"""

# The shares of the large chart's width and height that a layer's colour spans.
EXTENT = """(title => {
    const canvas = document.querySelector("canvas.large"), { width, height } = canvas;
    const colour = parseInt(data.series.find((kind) => kind.title === title).colour.slice(1), 16);
    const pixels = canvas.getContext("2d").getImageData(0, 0, width, height).data;
    const columns = new Set(), rows = new Set();
    for (let at = 0; at < pixels.length; at += 4)
        if ((pixels[at] << 16 | pixels[at + 1] << 8 | pixels[at + 2]) === colour) {
            columns.add(at / 4 % width);
            rows.add(Math.floor(at / 4 / width));
        }
    return [columns.size / width, rows.size / height];
})"""
HOUR_US = 3_600_000_000
SPIKE_RULES = """
phase llm_weights         function=load_model
phase vision_activations  function=get_image_features
"""


def late_spike(ticks):
    """An 80 GiB card serves small images for an hour. Then 2 GiB pile up within `ticks` of 4 ms,
    the next allocation fails, and all is given back at once."""
    weights, vision = 1, 3
    records = [
        record(DEVICE, 0, 80 * GIB),
        stack(weights, [b"load_model"]),
        stack(2, [b"serve", b"get_image_features"]),
        record(ALLOC, 2 * SEGMENT, 77 * GIB, 0, weights),
        record(ALLOC, SEGMENT, 2 * GIB + 512 * MIB, 0, vision),
    ]
    for _ in range(360):
        records += [record(TENSOR, SEGMENT, 64 * MIB, 0, vision), record(TICK, 4000)]
        records += [record(TENSOR_FREE, SEGMENT), record(TICK, HOUR_US // 360)]
    addresses = range(SEGMENT, SEGMENT + 2 * GIB, 32 * MIB)
    for count, address in enumerate(addresses, 1):
        records.append(record(TENSOR, address, 32 * MIB, 0, vision))
        if ticks and count % (len(addresses) // ticks) == 0:
            records.append(record(TICK, 4000))
    records.append(record(FAILURE, GIB, 0, vision, BY_TORCH, 0, OUT_OF_MEMORY))
    records += [record(TENSOR_FREE, address) for address in addresses]
    records.append(record(FREE, 2 * SEGMENT))
    return trace([b"".join(records)], exit_status=1, alive_us=HOUR_US + 2_000_000)


class Page(ShareTestCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def show(self, *arguments, **options):
        self.path = self.written("page.html", *arguments)
        self.assertLess(self.path.stat().st_size, 5_000_000)
        self.browser.open(self.path.as_uri(), **options)
        self.assert_quiet()

    def assert_quiet(self):
        self.assertEqual(self.browser.complaints, [])
        requests = [url for url in self.browser.requests if not url.startswith("data:")]
        self.assertEqual(requests, [self.path.as_uri()])

    def tearDown(self):
        self.assert_quiet()

    def view(self):
        words = self.browser.value("document.querySelector('[data-view]').dataset.view").split()
        return [float(word) for word in words]

    def test_the_verdict_and_the_fixes_come_first(self):
        for name in FOUNDING:
            folder = self.recorded(name)
            self.show("report", folder)
            lead = json_report(folder)["findings"][0]
            for text in (lead["summary"], *lead["evidence"], lead["fixes"][0]["text"]):
                self.assertIn(text, self.browser.text("header"))

    def show_late_spike(self, ticks, *options):
        path, rules = self.scratch() / "made-up.vlmt", self.scratch() / "made-up.rules"
        path.write_bytes(late_spike(ticks))
        rules.write_text(SPIKE_RULES)
        self.show("report", path, "--rules", rules, *options)

    def test_it_opens_on_a_spike_of_milliseconds_after_an_hour(self):
        for ticks in (8, 0):
            with self.subTest(ticks=ticks):
                self.show_late_spike(ticks)
                start, end = self.view()
                self.assertLess(end - start, 100)
                width, height = self.browser.value(f"{EXTENT}('Vision activations')")
                self.assertGreater(width, 0.3)
                self.assertGreater(height, 0.3)
                self.assertRegex(self.browser.text("#caption"), r"lowest 76\.\d GiB is not drawn")

    def test_a_button_and_the_overview_lead_to_the_whole_launch_and_a_button_back(self):
        self.show_late_spike(8)
        close_up = self.view()
        for way in ("#reset", ".ranks button"):
            self.browser.drag(way)
            start, end = self.view()
            self.assertEqual(start, 0)
            self.assertGreater(end, HOUR_US / 1000)
            self.assertNotIn("not drawn", self.browser.text("#caption"))
            self.browser.drag("#home")
            self.assertEqual(self.view(), close_up)

    def test_another_moment_opens_on_the_whole_launch(self):
        self.show_late_spike(8, "--at", "10m")
        self.assertEqual(self.view()[0], 0)

    def test_a_drag_zooms_and_a_button_undoes_it(self):
        self.show("report", self.recorded(TWO_RANKS))
        self.browser.drag("#reset")
        whole = self.view()
        self.browser.drag("canvas.large", 0.5, 0.75)
        start, end = self.view()
        self.assertAlmostEqual((end - start) / whole[1], 0.27, delta=0.02)
        self.browser.drag("#reset")
        self.assertEqual(self.view(), whole)

    def test_a_click_shows_who_held_what_then(self):
        self.show("report", self.recorded(TWO_RANKS))
        self.assertRegex(self.browser.text("#moment"), r"KV cache\s+7.9 GiB")
        self.browser.drag("#reset")
        self.browser.drag("canvas.large", 0.2)
        earlier = self.browser.text("#moment")
        self.assertRegex(earlier, r"LLM weights\s+1.5 GiB")
        self.assertNotIn("KV cache", earlier)

    def test_ranks_stand_side_by_side(self):
        self.show("report", self.recorded(TWO_RANKS))
        self.assertRegex(self.browser.text("#moment"), r"Vision activations\s+815 MiB")
        self.browser.drag(".ranks button:nth-child(2)")
        self.assertRegex(self.browser.text("#moment"), r"Vision activations\s+433 MiB")

    def test_the_flame_graph_is_searched(self):
        self.show("report", self.recorded(TWO_RANKS))
        self.browser.drag("input[type=search]")
        self.browser.call("Input.insertText", text="allocate_kv_cache")
        self.assertEqual(self.browser.text("#found"), "7.9 GiB matches")

    def test_segments_are_mapped_for_fragmentation_alone(self):
        for name, is_mapped in ((FRAGMENTED, True), (FOUNDING[0], False)):
            self.show("report", self.recorded(name))
            self.assertEqual(self.browser.value("!!document.querySelector('.segment')"), is_mapped)

    def test_a_comparison(self):
        full, half = (f"engines/vllm/recorded/0.10.2-a100-{name}" for name in ("default", "half"))
        self.show("diff", self.recorded(full), self.recorded(half))
        self.assertIn("KV cache", self.browser.text("tr.lead"))
        self.assertIn("gpu-memory-utilization", self.browser.text())

    def test_dark_and_narrow(self):
        paper = "getComputedStyle(document.body).backgroundColor"
        self.show("report", self.recorded(TWO_RANKS))
        light = self.browser.value(paper)
        self.show("report", self.recorded(TWO_RANKS), scheme="dark", width=420)
        self.assertNotEqual(self.browser.value(paper), light)
        self.assertLessEqual(self.browser.value("document.documentElement.scrollWidth"), 420)

    def test_hostile_names_stay_text(self):
        folder = self.hostile()
        for arguments in (["report", folder], ["diff", self.recorded(FRAGMENTED), folder]):
            self.show(*arguments, "--keep-names")
            self.browser.drag("canvas.large", 0.9)
            self.assertIn("</script><img src=x onerror=alert(1)>", self.browser.text())
            self.assertEqual(self.browser.value("document.querySelectorAll('img, a').length"), 0)

    def test_a_peak_of_one_event_among_millions_is_drawn(self):
        run = self.trace(BUILD / "bounds" / "server", 3_000_000, 500, "steady", gpus="2GiB")
        self.show("report", run.folder, "--at", "end")
        self.assertLess(self.browser.value(f"{TOPMOST}('Vision activations')"), 0.45)

    def test_many_stacks_with_long_names_make_a_small_page(self):
        script = """
            def call(depth, number):
                source = f"def f():\\n  {'call(depth - 1, number)' if depth else 'take(2)'}"
                names = {**globals(), "depth": depth, "number": number}
                exec(compile(source, os.urandom(100).hex() + ".py", "exec"), names)
                names["f"]()
            for number in range(4000):
                call(8, number)
        """
        self.show("report", self.play(script, status=0).folder)
        self.assertRegex(self.browser.text("#moment"), r"7.8 GiB")
