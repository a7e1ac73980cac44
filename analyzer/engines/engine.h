/* What the analyzer knows of an inference engine. Each has one file here, and its phase rules in
 * common/rules. docs/engines.md shows how to add one. */
#pragma once

#include "analyzer/replay.h"

/* A setting that bears on memory. */
struct engine_flag {
    const char *spellings; /* with '|' between them; the first is shown */
    const char *variable;  /* that sets it too, or NULL */
    bool is_switch;
};

/* Patterns are those of text_matches. */
struct engine {
    const char *name;
    const char *files;    /* of its frames */
    const char *commands; /* that start it, for a launch with none of its frames; or NULL */
    const char *package;  /* that gives its version */
    const struct engine_flag *flags; /* ends with an empty one; or NULL */
};

/* An engine comes before those that it builds on. */
#define ENGINES(X) X(sglang) X(lmdeploy) X(vllm) X(ollama) X(llama_cpp) X(transformers)
#define DECLARE_ENGINE(name) extern const struct engine engine_##name;
ENGINES(DECLARE_ENGINE)
