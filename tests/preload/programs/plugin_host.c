/* Opens the plug-ins that its arguments name. Links no CUDA library. */
#include "plugin.h"
#include "scenario.h"
#include <dlfcn.h>

static const struct plugin *open_plugin(int index, int scope)
{
    void *library = dlopen(text_argument(index), RTLD_LAZY | scope);
    REQUIRE(library);
    const struct plugin *plugin = dlsym(library, "plugin");
    REQUIRE(plugin);
    return plugin;
}

static void local(void)
{
    open_plugin(0, RTLD_LOCAL)->make_pattern();
}

static void local_by_name(void)
{
    open_plugin(0, RTLD_LOCAL)->make_pattern_by_name();
}

static void scope_of_caller(void)
{
    REQUIRE(open_plugin(0, RTLD_LOCAL)->next_scope_skips_itself());
}

static void fail_in_one(const struct plugin *failing, const struct plugin *other)
{
    failing->run_out_of_memory();
    EXPECT(other->last_error(), 0);
    EXPECT(failing->last_error(), 2);
}

static void two_runtimes(void)
{
    const struct plugin *first = open_plugin(0, RTLD_LOCAL);
    first->make_pattern();
    const struct plugin *second = open_plugin(1, RTLD_LOCAL);
    second->make_pattern();
    fail_in_one(first, second);
    fail_in_one(second, first);
}

MAIN_OF_SCENARIOS(SCENARIO(local), SCENARIO(local_by_name), SCENARIO(scope_of_caller),
                  SCENARIO(two_runtimes))
