/* The files that the tracer reads beside a program: GGUF, config.json, a safetensors index or
 * header, and a --config file. Each input is tried as all of them. */
#include "analyzer/replay/weight_matcher.h"
#include "common/model/config_file.h"
#include "common/model/model_files.h"
#include "common/settings/redact.h"
#include "fuzz.h"

static void gather(void *facts, const char *key, const char *value)
{
    *LIST_ADD(*(text_list *)facts) = format("model.%s=%s", key, value);
}

static void take_setting(void *unused, const char *flag, const char *value)
{
    (void)unused;
    if (strncmp(flag, "--", 2) != 0 || !*value)
        abort();
    free(redact_assignment(format("%s=%s", flag, value)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct rules *rules;
    rules = rules ? rules : need(rules_new());
    write_scratch("config.json", data, size);
    write_scratch("processor_config.json", data, size);
    write_scratch("preprocessor_config.json", data, size);
    write_scratch("model.safetensors.index.json", data, size);
    const char *paths[] = {write_scratch("model.gguf", data, size), scratch_path(".")};
    for (size_t i = 0; i < COUNT(paths); i++) {
        text_list facts = {0};
        model_files_read(paths[i], NULL, gather, &facts);
        model_from_facts(facts);
    }
    struct document_trouble trouble;
    FOR_ENGINES (engine)
        if (!config_file_read(scratch_path("config.json"), engine, take_setting, NULL, &trouble) &&
            !*trouble.text)
            abort();

    char *tensors = model_files_tensors((const char *)data, size);
    const char *header = tensors ? keep(tensors) : as_text(data, size);
    struct weight_matcher *matcher = weight_matcher_new(rules);
    weight_matcher_see(matcher, &(struct record){VLMT_CHECKPOINT, header, strlen(header),
                                                 .checkpoint = {0, strlen(header)}});
    weight_matcher_next(matcher, PHASE_WEIGHTS, 512);
    weight_matcher_free(matcher);
    keep_no_more(NULL);
    return 0;
}
