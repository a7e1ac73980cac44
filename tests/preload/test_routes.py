"""The tracer is reached, and counts each allocation once, however a program finds CUDA."""

import itertools

from tests.preload.case import PATTERN, SONAMES, PreloadTestCase
from tests.support import MIB, Counts

RESOLVERS = (
    ["cuGetProcAddress"],
    ["cuGetProcAddress_v2"],
    ["cuGetProcAddress", 12000],
    ["cuGetProcAddress_v2", 11030],
    ["cuGetProcAddress_v2", 12000],
)


class Routes(PreloadTestCase):
    def assert_pattern(self, program, *arguments):
        self.assert_counts(self.play(program, *arguments), PATTERN)

    def assert_pattern_on_runtimes(self, builds, scenario):
        for run in self.play_each([f"runtime_memory.{build}" for build in builds], scenario):
            self.assert_counts(run, PATTERN)

    def plugin(self, major):
        return self.programs / f"plugin.{major}.so"

    def test_linked_runtime(self):
        self.assert_pattern_on_runtimes(self.majors, "plain")

    def test_static_runtime(self):
        self.assert_pattern("runtime_memory.static", "plain")

    def test_linked_driver(self):
        self.assert_pattern("driver_memory", "plain")

    def test_dlsym_on_the_drivers_handle(self):
        self.assert_pattern("lookup", "driver_handle")

    def test_dlsym_of_a_per_thread_export(self):
        self.assert_pattern("lookup", "driver_handle_per_thread")

    def test_dlsym_on_a_runtimes_handle(self):
        for major in self.majors:
            self.assert_pattern("lookup", "runtime_handle", SONAMES[major])

    def test_dlsym_of_a_driver_name_in_the_global_scope(self):
        for scenario in ("default_scope", "next_scope", "program_handle"):
            self.assert_pattern("lookup", scenario)

    def test_dlsym_of_a_runtime_name_in_the_global_scope(self):
        self.assert_pattern_on_runtimes(self.majors, "default_scope")

    def test_each_resolver_and_each_that_it_gives_for_itself(self):
        for resolver in RESOLVERS:
            self.assert_pattern("lookup", "resolved", *resolver)

    def test_both_resolvers_honour_the_per_thread_flag(self):
        for resolver in ("cuGetProcAddress", "cuGetProcAddress_v2"):
            self.assert_pattern("lookup", "resolved_per_thread", resolver)

    def test_the_resolver_gives_the_signature_of_the_version_asked_for(self):
        for version in (11030, 11080, 12050):
            run = self.play("lookup", "context_of_version", version)
            self.assert_counts(run, Counts(3, 3, 0, 8 * MIB))

    def test_the_resolver_offers_only_what_the_driver_does(self):
        self.play("lookup", "unusual_requests", "cuGetProcAddress_v2")

    def test_driver_entry_point(self):
        self.assert_pattern_on_runtimes([*self.majors, "static"], "entry_point")

    def test_driver_entry_point_with_the_per_thread_flag(self):
        self.assert_pattern_on_runtimes([*self.majors, "per_thread"], "entry_point_per_thread")

    def test_driver_entry_point_by_version(self):
        builds = [major for major in self.majors if major != "11"]
        self.assert_pattern_on_runtimes([*builds, "static"], "entry_point_by_version")

    def test_local_plugin(self):
        for major in self.majors:
            self.assert_pattern("plugin_host", "local", self.plugin(major))

    def test_dlsym_in_a_local_plugins_own_scope(self):
        self.assert_pattern("plugin_host", "local_by_name", self.plugin(self.majors[0]))

    def test_two_runtimes_in_one_process_keep_their_own_last_error(self):
        if len(self.majors) < 2:
            self.skipTest("there is only one runtime; set OTHER_CUDARTS")
        for pair in itertools.permutations(self.majors, 2):
            run = self.play("plugin_host", "two_runtimes", *map(self.plugin, pair))
            self.assert_counts(run, Counts(6, 2, 12 * MIB, 14 * MIB))
