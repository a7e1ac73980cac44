/* Secrets leave a command line; settings stay. */
#include "common/settings/redact.h"
#include "tests/unit/unit.h"

#define REDACTED_FROM(...) redact_command(COUNT(((char *[]){__VA_ARGS__})), (char *[]){__VA_ARGS__})

TEST(a_secret_flag_loses_all_its_values)
{
    assert_fresh_string(REDACTED_FROM("vllm", "--api-key", "a", "b", "--tp", "2"),
                        "vllm --api-key REDACTED REDACTED --tp 2");
    assert_fresh_string(REDACTED_FROM("--api_keys=a b", "c", "-v"),
                        "--api_keys=REDACTED REDACTED -v");
    assert_fresh_string(REDACTED_FROM("-hft", "-dash", "-c", "8"), "-hft REDACTED -c 8");
    assert_fresh_string(REDACTED_FROM("--hf-token", "--tp", "2"), "--hf-token --tp 2");
    assert_fresh_string(REDACTED_FROM("--ssl-keyfile-password", "p"),
                        "--ssl-keyfile-password REDACTED");
    assert_fresh_string(REDACTED_FROM("HF_TOKEN=a b", "run"), "HF_TOKEN=REDACTED run");
}

TEST(sizes_that_count_tokens_are_no_secrets)
{
    assert_fresh_string(REDACTED_FROM("--max-num-batched-tokens", "8192", "--tokenizer", "t",
                                      "--max-prefill-token-num=4", "--kv-cache-dtype", "fp8"),
                        "--max-num-batched-tokens 8192 --tokenizer t --max-prefill-token-num=4 "
                        "--kv-cache-dtype fp8");
}

TEST(secrets_inside_one_argument_go_too)
{
    static const char *const cases[][2] = {
        {"serve --api-key a 'b c' --tp 2; ls", "serve --api-key REDACTED --tp 2; ls"},
        {"HF_TOKEN=\"a b\" serve", "HF_TOKEN=REDACTED serve"},
        {"{\"api_key\": \"a b\", \"n\": 1}", "{\"api_key\": REDACTED \"n\": 1}"},
        {"load(m, token='a', n=1)", "load(m, token=REDACTED n=1)"},
        {"Authorization: Bearer abc", "Authorization: REDACTED"},
        {"Authorization: token abc", "Authorization: REDACTED"},
        {"http://host/v1?key=abc", "http://host/v1?key=REDACTED"},
        {"--auth-tokens a b --admin-keys c", "--auth-tokens REDACTED --admin-keys REDACTED"},
        {"--bearer a --pass b --pwd=c", "--bearer REDACTED --pass REDACTED --pwd=REDACTED"},
        {"run(['--api-key', 'a'])", "run(['--api-key', REDACTED"},
        {"login('hf_AbCdEfGhIjKlMnOpQrStUv')", "login('REDACTED')"},
        {"hf_overrides_for_the_model", "hf_overrides_for_the_model"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fresh_string(redact_text(cases[i][0]), cases[i][1]);
}

TEST(a_url_loses_its_credentials_and_keeps_its_host)
{
    static const char *const cases[][2] = {
        {"https://me:p@ss/w@example.org/m", "https://REDACTED@example.org/m"},
        {"https://abc@example.org/m@main", "https://REDACTED@example.org/m@main"},
        {"http://example.org:80/m@main", "http://example.org:80/m@main"},
        {"s3://b/m?X-Amz-Signature=abc", "s3://b/m?X-Amz-Signature=REDACTED"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fresh_string(redact_text(cases[i][0]), cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_flag_loses_all_its_values),
        cmocka_unit_test(sizes_that_count_tokens_are_no_secrets),
        cmocka_unit_test(secrets_inside_one_argument_go_too),
        cmocka_unit_test(a_url_loses_its_credentials_and_keeps_its_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
