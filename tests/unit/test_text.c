/* Sizes, patterns, cleaning and C++ names. */
#include "common/base/demangle.h"
#include "tests/unit/unit.h"

static char *clean(const char *text)
{
    return text_clean(text, strlen(text));
}

TEST(sizes_read_as_people_write_them)
{
    assert_string_equal(BYTES(0), "0 B");
    assert_string_equal(BYTES(1536), "1.5 KiB");
    assert_string_equal(BYTES(264 << 20), "264 MiB");
    assert_string_equal(BYTES((1 << 30) - 1), "1.0 GiB");
    assert_string_equal(BYTES(119848614912), "111.6 GiB");
    assert_string_equal(BYTES(UINT64_MAX), "16.0 EiB");
}

TEST(patterns_match_whole_names)
{
    assert_true(text_matches("a|*Vision*", "Qwen2VisionBlock"));
    assert_true(text_matches("operator[]", "operator[]"));
    assert_true(text_matches("a*b*c", "abbcbc"));
    assert_false(text_matches("forward", "forward_native"));
    assert_false(text_matches("a*b", "abc"));
}

TEST(cleaning_keeps_text_and_drops_what_a_terminal_would_obey)
{
    assert_fresh_string(clean("caf\xc3\xa9 \xe8\xa7\x86\xf0\x9f\x98\x80"),
                        "caf\xc3\xa9 \xe8\xa7\x86\xf0\x9f\x98\x80");
    assert_fresh_string(clean("a\x1b[2J\n\x7f"), "a?[2J??");
    assert_fresh_string(clean("\xc2\x9b"), "??");                /* CSI */
    assert_fresh_string(clean("\xe2\x80\xae"), "???");           /* right-to-left override */
    assert_fresh_string(clean("\xed\xa0\x80\xc0\xaf"), "?????"); /* a surrogate; overlong */
    assert_fresh_string(clean("\xe8\xa7"), "??");
}

TEST(quoting_is_only_where_a_shell_needs_it)
{
    assert_fresh_string(text_shell_quote("--tp=2"), "--tp=2");
    assert_fresh_string(text_shell_quote(""), "''");
    assert_fresh_string(text_shell_quote("it's $HOME"), "'it'\\''s $HOME'");
}

TEST(a_cpp_symbol_gives_the_bare_function)
{
    static const char *const cases[][2] = {
        {"_ZN11llama_model12load_tensorsER18llama_model_loader", "llama_model::load_tensors"},
        {"_ZNK11llama_model13create_memoryEi", "llama_model::create_memory"},
        {"_ZN14llama_kv_cacheC1Ev", "llama_kv_cache::llama_kv_cache"},
        {"_Z3maxIiET_S0_S0_", "max"},
        {"_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back"},
        {"_ZN12_GLOBAL__N_14growEm", "grow"},
        {"_ZNK3FooclEi", "Foo::operator()"},
        {"_ZlsR3Fooi", "operator<<"},
        {"_Znwm", "operator new"},
        {"_ZN3Foo4nameB5cxx11Ev", "Foo::name"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fresh_string(demangle_function(cases[i][0]), cases[i][1]);
    assert_null(demangle_function("i")); /* a C function, though also a mangled type */
    assert_null(demangle_function("_Zbroken"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_read_as_people_write_them),
        cmocka_unit_test(patterns_match_whole_names),
        cmocka_unit_test(cleaning_keeps_text_and_drops_what_a_terminal_would_obey),
        cmocka_unit_test(quoting_is_only_where_a_shell_needs_it),
        cmocka_unit_test(a_cpp_symbol_gives_the_bare_function),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
