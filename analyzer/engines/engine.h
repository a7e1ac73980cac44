/* What the analyzer knows of an inference engine. Each has one file here, and its phase rules in
 * common/rules. docs/engines.md shows how to add one. */
#pragma once

#include "analyzer/replay/replay.h"

struct advice;

/* A setting that bears on memory. */
struct engine_flag {
    const char *spellings; /* with '|' between them; the first is shown */
    const char *variable;  /* that sets it too, or NULL */
    bool is_switch;
};

/* What a memory fraction is a share of. */
enum fraction_base {
    OF_TOTAL,
    OF_FREE_BEFORE_WEIGHTS,
    OF_FREE_AFTER_WEIGHTS, /* and for the KV cache alone */
};

/* Patterns are those of text_matches. What an engine lacks is NULL or 0. */
struct engine {
    const char *name;
    const char *files;    /* of its frames */
    const char *commands; /* that start it, and take its flags */
    const char *package;  /* that gives its version */
    const char *(*spell_version)(const char *version);
    const struct engine_flag *flags; /* ends with an empty one */

    /* The flags that the common remedies turn, by their first spellings. */
    const char *fraction_flag, *context_flag, *batch_flag, *sequences_flag, *gpus_flag;
    const char *pipeline_flag, *offload_flag, *eager_flag;
    enum fraction_base fraction_base;

    const char *sizing_functions; /* that ask what is free only to size the cache, and may refuse */

    uint64_t reserve_bytes; /* that it may keep PyTorch's allocator from taking */
    bool never_trains;

    /* Gives the engine's own form of a remedy. Returns false to leave it to the flags above. */
    bool (*advise)(struct advice *advice);
};

/* An engine comes before those that it builds on. */
#define ENGINES(X) X(sglang) X(lmdeploy) X(vllm) X(ollama) X(llama_cpp) X(transformers)
#define DECLARE_ENGINE(name) extern const struct engine engine_##name;
ENGINES(DECLARE_ENGINE)
