/* A command line keeps only what is on the list. */
#include <stdio.h>

#include "common/engines/command.h"
#include "common/settings/redact.h"
#include "tests/unit/unit.h"

static char *redact_line(const char *line)
{
    struct command_words split = command_split(line);
    char *kept = redact_command(split.count, split.words);
    free(split.words);
    return kept;
}

/* In `expected`, # stands for the mark. NULL is the command itself. */
static void assert_keeps(const char *command, const char *expected)
{
    char spelt[1024] = "", *out = spelt;
    for (const char *at = expected ? expected : command; *at; at++)
        out = *at == '#' ? stpcpy(out, REDACTED) : (*out = *at, out + 1);
    assert_fresh_string(redact_line(command), spelt);
    assert_fresh_string(redact_line(spelt), spelt);
}

TEST(the_program_its_subcommand_script_and_model_stay)
{
    assert_keeps("vllm serve Qwen/Qwen2-VL-7B --enforce-eager", NULL);
    assert_keeps("/env/bin/python3.11 /env/bin/lmdeploy serve api_server '/my models/a'", NULL);
    assert_keeps("vllm serve --max-model-len 8k org/m", NULL);
    assert_keeps("python -uB -m sglang.launch_server --model-path org/m --tp 2", NULL);
    assert_keeps("python -mvllm.entrypoints.openai.api_server --model=org/m -tp 2", NULL);
    assert_keeps("llama-server -m a.gguf -mm b.gguf -hf org/m:Q4_K_M", NULL);
    assert_keeps("bash -eu ./serve.sh", NULL);
    assert_keeps("ollama serve", NULL);
    assert_keeps("./tool convert", NULL);
    assert_keeps("python -X dev -Wignore app.py", "python -X # -W# app.py");
}

TEST(what_a_wrapper_or_a_launcher_starts_stays)
{
    assert_keeps("torchrun --nproc-per-node 2 --master-addr h train.py data",
                 "torchrun --nproc-per-node 2 --master-addr # train.py #");
    assert_keeps("python -m torch.distributed.run --standalone -m pkg.train x",
                 "python -m torch.distributed.run --standalone -m pkg.train #");
    assert_keeps("env KEY=/a/vllm uv run -- vllm serve m -tp 2", "env # -- vllm serve m -tp 2");
}

TEST(bare_words_and_code_go)
{
    assert_keeps("python app.py describe this", "python app.py #");
    assert_keeps("./app.py describe", "./app.py #");
    assert_keeps("./ask 'what is this' now", "./ask #");
    assert_keeps("./ask k3y", "./ask #");
    assert_keeps("llama-cli hello", "llama-cli #");
    assert_keeps("vllm serve m more", "vllm serve m #");
    assert_keeps("vllm serve --api-key a b", "vllm serve --api-key #");
    assert_keeps("vllm serve --model m word", "vllm serve --model m #");
    assert_keeps("python -c secret.py x", "python -c #");
    assert_keeps("python -Ic 'import a' --batch-size 2", "python -Ic # --batch-size 2");
    assert_keeps("python '-cimport a'", "python -c#");
    assert_keeps("sh -c 'KEY=a vllm serve m'", "sh -c #");
    assert_keeps("bash -s word", "bash -s #");
    assert_keeps("bash -sword", "bash #");
    assert_keeps("'/bin/app --key a' b", "#");
}

TEST(an_unlisted_flag_keeps_only_its_name)
{
    assert_keeps("vllm serve m --api-key a b --port=80 --seed 7 -tp 2",
                 "vllm serve m --api-key # --port=# --seed # -tp 2");
    assert_keeps("app --key -dash --pin -1234", "app --key # --pin #");
    assert_keeps("app --extra.user a --extra.pin=1", "app --extra.# # --extra.#=#");
    assert_keeps("app -c 1234 -m a/b -b 5", "app -c # -m # -b #");
    assert_keeps("llama-cli -p --not-a-flag -hft x -c 8", "llama-cli -p # -hft # -c 8");
    assert_keeps("lmdeploy serve api_server m --model-name n",
                 "lmdeploy serve api_server m --model-name #");
}

TEST(what_only_begins_like_a_flag_goes)
{
    assert_keeps("app '--describe this scan' -pText --Xy7 --a1b2c3d4 --key:a --- -", "app #");
    assert_keeps("app --averyveryverylongpassphrase", "app #");
    assert_keeps("app -- --tp 2 --word", "app -- #");
}

TEST(a_setting_stays_in_each_form_that_the_engine_takes)
{
    assert_keeps("vllm serve m --max_model_len=32k --gpu-memory-util 0.9 --dtype BFloat16", NULL);
    assert_keeps("vllm serve m --kv-cache-memory=9961472000 --max-num-seqs 1_024", NULL);
    assert_keeps("vllm serve m --cudagraph-capture-sizes 1 2 4 --no-enforce-eager", NULL);
    assert_keeps("vllm serve m --limit-mm-per-prompt image=2,video=0 --config a/b.yaml", NULL);
    assert_keeps("vllm serve m --limit-mm-per-prompt.image 4 --media-io-kwargs.video.fps=2", NULL);
    assert_keeps("llama-server -ngl -1 -fa -ts 3,1 -ctk q8_0", NULL);
    assert_keeps("python bench.py --max-model-len 99 -tp 2 --dtype fp16 --device cuda:0", NULL);
}

TEST(a_value_of_the_wrong_type_goes)
{
    assert_keeps("vllm serve m --dtype mine --max-model-len 10.9.8.7 --enforce-eager word",
                 "vllm serve m --dtype # --max-model-len # --enforce-eager #");
    assert_keeps("vllm serve https://me:pw@host/m --config key.txt", "vllm serve # --config #");
    assert_keeps("app --model 'say this' --model=a?key --model me:pw@host",
                 "app --model # --model=# --model #");
    assert_keeps("vllm serve m --mm-processor-kwargs.pin 7 --mm-processor-kwargs.fps word",
                 "vllm serve m --mm-processor-kwargs.# # --mm-processor-kwargs.fps #");
}

TEST(json_keeps_only_listed_keys_and_words)
{
    assert_keeps("vllm serve m --mm-processor-kwargs "
                 "'{\"pin\":1,\"fps\":0.1,\"size\":{\"width\":9,\"a\":2},\"max_pixels\":[\"b\"]}'",
                 "vllm serve m --mm-processor-kwargs '{\"#\": \"#\", \"fps\": 0.1, \"size\": "
                 "{\"width\": 9, \"#\": \"#\"}, \"max_pixels\": [\"#\"]}'");
    assert_keeps("vllm serve m -sc '{\"method\": \"eagle3\", \"max_model_len\": null}'", NULL);
    assert_keeps("vllm serve m --media-io-kwargs '{\"fps\": 1} x' --hf-overrides '{\"fps\": 1}'",
                 "vllm serve m --media-io-kwargs # --hf-overrides #");
}

TEST(a_variable_goes_by_the_same_list)
{
    static const char *const kept[] = {
        "CUDA_VISIBLE_DEVICES=", "CUDA_VISIBLE_DEVICES=1,GPU-8932f937-d72c,MIG-GPU-89/1/0",
        "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=1G,1=512MB", "OLLAMA_KV_CACHE_TYPE=q8_0",
        "PYTORCH_ALLOC_CONF=expandable_segments:True,roundup_power2_divisions:[256:1,>:8]"};
    for (size_t i = 0; i < COUNT(kept); i++)
        assert_fresh_string(redact_assignment(kept[i]), kept[i]);
    assert_fresh_string(redact_assignment("RANK=colonel"), "RANK=" REDACTED);
    assert_fresh_string(redact_assignment("CUDA_VISIBLE_DEVICES=GPU-mine"),
                        "CUDA_VISIBLE_DEVICES=" REDACTED);
    assert_null(redact_assignment("VLLM_API_KEY=1"));
    assert_null(redact_assignment("RANKING=1"));
    assert_null(redact_assignment("--api-key=1"));
}

/* Words that change how the next ones are read, in every order that chance gives. */
TEST(any_command_loses_planted_words_and_is_redacted_once_and_for_all)
{
    static const char *const programs[] = {
        "python",    "python app.py", "bash",     "sh -c",      "vllm serve",
        "llama-cli", "./app",         "torchrun", "env python", "python /bin/sglang serve"};
    static const char *const words[] = {
        "-c", "-m", "-u", "-X", "-p", "--", "-", "2", "-1", "half", "a.py", "org/m", "vllm",
        "serve", "--model", "--dtype", "--tp", "--other", "--enforce-eager",
        "--cudagraph-capture-sizes", "--config", "--media-io-kwargs", "--media-io-kwargs.fps", "''",
        REDACTED,
        /* A path may stand where a script or a model does, and these are none. */
        "'a Zq7'", "'--a Zq7'", "-Zq7", "--Zq7", "--other=Zq7", "--other.Zq7", "--dtype=Zq7",
        "K=Zq7", "-cZq7", "-XZq7", "'{\"Zq7\": 1, \"fps\": \"Zq7\"}'", "x://Zq7/vllm"};
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        char command[512], *end = stpcpy(command, programs[rand_r(&seed) % COUNT(programs)]);
        for (int count = rand_r(&seed) % 8; count >= 0; count--)
            end += sprintf(end, " %s", words[rand_r(&seed) % COUNT(words)]);
        char *once = redact_line(command), *twice = redact_line(once);
        if (strstr(once, "Zq7") || strcmp(once, twice) != 0)
            fail_msg("%s\n%s\n%s", command, once, twice);
        free(once);
        free(twice);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_program_its_subcommand_script_and_model_stay),
        cmocka_unit_test(what_a_wrapper_or_a_launcher_starts_stays),
        cmocka_unit_test(bare_words_and_code_go),
        cmocka_unit_test(an_unlisted_flag_keeps_only_its_name),
        cmocka_unit_test(what_only_begins_like_a_flag_goes),
        cmocka_unit_test(a_setting_stays_in_each_form_that_the_engine_takes),
        cmocka_unit_test(a_value_of_the_wrong_type_goes),
        cmocka_unit_test(json_keeps_only_listed_keys_and_words),
        cmocka_unit_test(a_variable_goes_by_the_same_list),
        cmocka_unit_test(any_command_loses_planted_words_and_is_redacted_once_and_for_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
