/* The rule language, and how frames' verdicts combine. */
#include <stdio.h>

#include "common/labels/rules.h"
#include "tests/unit/unit.h"

static char error[RULES_ERROR_SIZE];

/* `functions` is outermost first, and ends with NULL. */
static struct label label_of(const char *text, const char *const *functions)
{
    struct rules *rules = rules_new();
    assert_true(rules_add(rules, "test", text, strlen(text), error));
    struct verdict verdict = {0};
    for (; *functions; functions++)
        verdict = verdict_nest(
            verdict, rules_match(rules, (const char *[SUBJECT_COUNT]){*functions, "", "f.c"}));
    rules_free(rules);
    return verdict_label(verdict);
}
#define LABEL(text, ...) label_of(text, (const char *[]){__VA_ARGS__, NULL})

static const char *mistake_in(const char *text, size_t size)
{
    struct rules *rules = rules_new();
    assert_false(rules_add(rules, "my.rules", text, size, error));
    assert_int_equal(rules_match(rules, (const char *[SUBJECT_COUNT]){"a"}).said[VERB_PHASE], 0);
    rules_free(rules);
    return error;
}
#define assert_mistake(text, pattern) \
    assert_true(text_matches(pattern, mistake_in(text, sizeof text - 1)))

TEST(the_innermost_phase_and_the_outermost_stage_win)
{
    const char *text = "phase workspace function=a\nphase kv_cache function=b\n"
                       "stage profile function=a\nstage serve function=b\nstage capture function=c";
    struct label label = LABEL(text, "a", "b", "x");
    assert_int_equal(label.phase, PHASE_KV_CACHE);
    assert_int_equal(label.stage, STAGE_PROFILE);
    assert_int_equal(LABEL(text, "a", "c", "b").stage, STAGE_CAPTURE);
    assert_int_equal(LABEL(text, "x").phase, PHASE_UNKNOWN);
}

TEST(a_part_splits_weights_and_activations_only)
{
    const char *text = "phase weights function=w\nphase activations function=a\n"
                       "phase kv_cache function=k\npart vision function=v\npart llm function=l\n"
                       "part none function=n";
    assert_int_equal(LABEL(text, "w").phase, PHASE_WEIGHTS);
    assert_int_equal(LABEL(text, "l", "w", "v").phase, PHASE_VISION_WEIGHTS);
    assert_int_equal(LABEL(text, "v", "l", "a").phase, PHASE_LLM_ACTIVATIONS);
    assert_int_equal(LABEL(text, "l", "n", "w").phase, PHASE_WEIGHTS);
    assert_int_equal(LABEL(text, "v", "k").phase, PHASE_KV_CACHE);
    assert_int_equal(LABEL(text, "v").phase, PHASE_UNKNOWN);
}

TEST(an_owner_beats_the_phases_inside_it)
{
    const char *text = "owner draft_model function=d\nphase kv_cache function=k";
    assert_int_equal(LABEL(text, "d", "k").phase, PHASE_DRAFT_MODEL);
}

TEST(every_condition_must_hold)
{
    assert_int_equal(LABEL("phase kv_cache function=a file=*.c", "a").phase, PHASE_KV_CACHE);
    assert_int_equal(LABEL("phase kv_cache function=a file!=*.c", "a").phase, PHASE_UNKNOWN);
    assert_int_equal(LABEL("phase kv_cache function=a class=*", "a").phase, PHASE_UNKNOWN);
}

TEST(the_users_rules_come_before_the_built_in_ones)
{
    assert_int_equal(LABEL("", "ncclCommInitRank").phase, PHASE_COMMUNICATION);
    assert_int_equal(LABEL("phase workspace function=nccl*", "ncclCommInitRank").phase,
                     PHASE_WORKSPACE);
}

static struct verdict verdict_on(const char *own_rules, const char *function,
                                 const char *class_name, const char *file)
{
    struct rules *rules = rules_new();
    assert_true(rules_add(rules, "test", own_rules, strlen(own_rules), error));
    struct verdict verdict =
        rules_match(rules, (const char *[SUBJECT_COUNT]){function, class_name, file});
    rules_free(rules);
    return verdict;
}

TEST(a_folder_that_has_a_packages_name_is_not_that_package)
{
    static const char *const names[] = {"transformers", "vllm", "sglang", "lmdeploy", "accelerate"};
    static const char *const files[] = {"app.py", "lib/python3.12/site-packages/other/app.py",
                                        "models/.venv/lib/python3.9/runpy.py",
                                        "models/site-packages/other/app.py"};
    static const char *const frames[][2] = {{"from_pretrained", ""},
                                            {"generate", ""},
                                            {"inputs_for_generation", ""},
                                            {"run", "MaskDecoder"},
                                            {"grow", "MyKVCache"}};
    for (size_t i = 0; i < COUNT(names) * COUNT(files); i++) {
        char named[128], plain[128];
        snprintf(named, sizeof named, "/home/%s/%s", names[i / COUNT(files)],
                 files[i % COUNT(files)]);
        snprintf(plain, sizeof plain, "/home/work/%s", files[i % COUNT(files)]);
        for (size_t j = 0; j < COUNT(frames); j++)
            assert_memory_equal(verdict_on("", frames[j][0], frames[j][1], named).said,
                                verdict_on("", frames[j][0], frames[j][1], plain).said, VERB_COUNT);
    }
}

TEST(a_package_matches_whether_installed_or_checked_out)
{
    static const char *const files[] = {
        "/envs/vllm/lib/python3.12/site-packages/transformers/modeling_utils.py",
        "/home/me/transformers/src/transformers/modeling_utils.py"};
    for (size_t i = 0; i < COUNT(files); i++)
        assert_int_equal(verdict_label(verdict_on("", "from_pretrained", "", files[i])).phase,
                         PHASE_WEIGHTS);
}

TEST(a_users_rule_sees_the_whole_path)
{
    struct verdict verdict = verdict_on("phase workspace file=/envs/mine/*", "f", "",
                                        "/envs/mine/lib/python3.12/site-packages/a.py");
    assert_int_equal(verdict_label(verdict).phase, PHASE_WORKSPACE);
}

TEST(files_work_as_editors_save_them)
{
    static const char *const texts[] = {
        "\xef\xbb\xbfphase kv_cache function=a\r\n",
        "# note\r\r  phase\tkv_cache\tfunction=a # why\r",
        "\n\nphase\xc2\xa0kv_cache function=a",
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_int_equal(LABEL(texts[i], "a").phase, PHASE_KV_CACHE);
}

TEST(a_mistake_gives_its_line_and_adds_nothing)
{
    assert_mistake("phase kv_cache function=a\r\nphase kv function=b",
                   "my.rules:2: *'kv'*kv_cache*");
    assert_mistake("\n\nphse kv_cache function=a", "my.rules:3: *'phse'*");
    assert_mistake("phase kv_cache", "my.rules:1: *needs a condition*");
    assert_mistake("phase kv_cache name=a", "*'name'*function, class, file*");
    assert_mistake("phase kv_cache function = a", "*not a condition*");
    assert_mistake("phase kv_cache function=\"a\"", "*no spaces or quotes");
    assert_mistake("\xff\xfep\0h\0", "*UTF-8*");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_innermost_phase_and_the_outermost_stage_win),
        cmocka_unit_test(a_part_splits_weights_and_activations_only),
        cmocka_unit_test(an_owner_beats_the_phases_inside_it),
        cmocka_unit_test(every_condition_must_hold),
        cmocka_unit_test(the_users_rules_come_before_the_built_in_ones),
        cmocka_unit_test(a_folder_that_has_a_packages_name_is_not_that_package),
        cmocka_unit_test(a_package_matches_whether_installed_or_checked_out),
        cmocka_unit_test(a_users_rule_sees_the_whole_path),
        cmocka_unit_test(files_work_as_editors_save_them),
        cmocka_unit_test(a_mistake_gives_its_line_and_adds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
