/* The engines' data is well formed, and a mistake in it is named. */
#include "common/engines/engine_file.h"
#include "common/engines/engines.h"
#include "common/engines/places.h"
#include "common/labels/rules.h"
#include "tests/unit/unit.h"

TEST(the_built_in_data_has_no_mistake)
{
    if (engines_mistake())
        fail_msg("%s", engines_mistake());
    assert_non_null(engines_general()->next);
}

TEST(the_built_in_rules_have_no_mistake)
{
    if (rules_mistake())
        fail_msg("%s", rules_mistake());
}

TEST(no_two_settings_of_an_engine_share_a_name)
{
    for (const struct engine *engine = engines_general(); engine; engine = engine->next) {
        FOR_SETTINGS (setting, engine) {
            const char *name = setting->names;
            for (size_t length; !setting->call && *name; name += length + (name[length] != '\0')) {
                length = strcspn(name, "|");
                if (engine_find(engine, name, length) != setting)
                    fail_msg("%s: %.*s", engine->folder, (int)length, name);
            }
        }
    }
}

TEST(what_an_engine_builds_on_exists)
{
    FOR_ENGINES (engine) {
        size_t named = 0, found = 0;
        for (const char *at = engine->lists[LIST_BUILDS_ON]; at; at = strchr(at + 1, '|'))
            named++;
        FOR_ENGINES (other)
            found += engine_builds_on(engine, other);
        assert_int_equal(found, named);
    }
}

TEST(a_file_is_read_with_its_continued_lines)
{
    static char text[] = "file a/acme/engine.conf\n# A comment.\nname  Acme  Serve\r\n\n"
                         "setting --size\n        -s\n    value word big\n          small\n"
                         "    role  sequences batch-tokens\n    recent\n";
    static const struct engine *engine;
    char error[ENGINE_ERROR_SIZE];
    engine = engine_file_parse(text, error);
    assert_string_equal(error, "");
    assert_string_equal(engine->folder, "acme");
    assert_string_equal(engine->name, "Acme Serve");
    assert_string_equal(engine->settings->names, "--size|-s");
    assert_string_equal(engine->settings->words, "big|small");
    assert_int_equal(engine->settings->roles, 1 << ROLE_SEQUENCES | 1 << ROLE_BATCH_TOKENS);
    assert_true(engine->settings->is_recent);
}

TEST(a_mistake_is_named_with_its_line)
{
    static struct {
        char text[80];
        const char *error;
        const struct engine *engine;
    } cases[] = {
        {"file f\nname a\n        b\nnmae c\n", .error = "f:3: 'nmae' is not a key*"},
        {"file f\nsetting --a\n    role fast\n", .error = "f:2: 'fast' is not one of*"},
        {"file f\nname a\n    role dtype\n", .error = "f:2: 'role' is indented*"},
        {"file f\nreserve-mib 5G\n", .error = "f:1: 'reserve-mib' takes a whole number"},
        {"file f\nsetting --a\n    default\n", .error = "f:2: 'default' needs a value"},
        {"file f\ncommand a MODEL b\n", .error = "f:1: 'b' is one word too many"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char error[ENGINE_ERROR_SIZE];
        cases[i].engine = engine_file_parse(cases[i].text, error);
        if (!text_matches(cases[i].error, error))
            fail_msg("%s", error);
    }
}

TEST(the_built_in_places_have_no_mistake)
{
    if (places_mistake())
        fail_msg("%s", places_mistake());
    assert_non_null(places_first());
}

TEST(a_mistake_in_a_place_is_named_with_its_line)
{
#define FILE_OF_PLACES "file a/vllm/places.conf\n"
    static struct {
        char text[96];
        const char *error;
        const struct place *place;
    } cases[] = {
        {"file a/acme/places.conf\n", .error = "* is in no engine's folder"},
        {FILE_OF_PLACES "at f\n", .error = "*:1: 'at' should be: *"},
        {FILE_OF_PLACES "at f of\n", .error = "*:1: 'at' should be: *"},
        {FILE_OF_PLACES "    is-ready 1\n", .error = "*:1: 'is-ready' is indented*"},
        {FILE_OF_PLACES "at f in g\n    is-ready\n", .error = "*:2: 'is-ready' should be foll*"},
        {FILE_OF_PLACES "at f in g\n    is-ready 1 if a if b\n", .error = "*:2: *one condition"},
        {FILE_OF_PLACES "at f in g\n    --api-key a\n", .error = "*:2: '--api-key' is no fact*"},
        {FILE_OF_PLACES "at f in g\n    --model a\n", .error = "*:2: '--model' is no fact*"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char error[ENGINE_ERROR_SIZE];
        cases[i].place = places_parse(cases[i].text, error);
        if (!text_matches(cases[i].error, error))
            fail_msg("%zu: %s", i, error);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_built_in_data_has_no_mistake),
        cmocka_unit_test(the_built_in_rules_have_no_mistake),
        cmocka_unit_test(no_two_settings_of_an_engine_share_a_name),
        cmocka_unit_test(what_an_engine_builds_on_exists),
        cmocka_unit_test(a_file_is_read_with_its_continued_lines),
        cmocka_unit_test(a_mistake_is_named_with_its_line),
        cmocka_unit_test(the_built_in_places_have_no_mistake),
        cmocka_unit_test(a_mistake_in_a_place_is_named_with_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
