/* Ollama, whose settings are variables of its server. */
#include "analyzer/engines/engine.h"

static const struct engine_flag flags[] = {
    {.spellings = "OLLAMA_CONTEXT_LENGTH", .variable = "OLLAMA_CONTEXT_LENGTH"},
    {.spellings = "OLLAMA_NUM_PARALLEL", .variable = "OLLAMA_NUM_PARALLEL"},
    {.spellings = "OLLAMA_KV_CACHE_TYPE", .variable = "OLLAMA_KV_CACHE_TYPE"},
    {.spellings = "OLLAMA_FLASH_ATTENTION", .variable = "OLLAMA_FLASH_ATTENTION"},
    {.spellings = "OLLAMA_GPU_OVERHEAD", .variable = "OLLAMA_GPU_OVERHEAD"},
    {0},
};

const struct engine engine_ollama = {
    .name = "Ollama",
    .files = "*/lib/ollama/*|*/ollama",
    .commands = "ollama serve*|*/ollama serve*",
    .flags = flags,
};
