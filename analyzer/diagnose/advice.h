/* Turns a remedy that holds for any engine into a fix in the traced engine's own words. */
#pragma once

#include "analyzer/diagnose/evidence.h"
#include "analyzer/measure/stack_names.h"

/* Each says what its amount is. */
enum remedy {
    SHRINK_CACHE,    /* bytes to free */
    GROW_BUDGET,     /* bytes to add */
    SMALLER_IMAGES,  /* the share of the pixels that would fit */
    SMALLER_BATCH,   /* the share of the tokens */
    FEWER_SEQUENCES, /* the share of them */
    USE_GPUS,        /* how many */
    SPREAD_LAYERS,   /* over how many GPUs, or groups of them */
    OFFLOAD_WEIGHTS, /* bytes to move off this GPU */
    VISION_ON_CPU,   /* bytes that the vision model lacks */
    NARROW_CACHE,
    NO_GRAPHS,
    FLASH_ATTENTION,
    HALF_WIDTH,
    LAST_LOGITS,
    PREPROCESS_ON_CPU,
    LESS_PINNED,
};

struct fix {
    const char *text;
    text_list args; /* to append to the command */
    text_list env;  /* NAME=value */
};

struct advice {
    const struct evidence *evidence;
    enum remedy remedy;
    double amount;
    struct fix fix;
};

/* Returns false if the engine has no setting for it, or no value of one would do. */
bool advice_give(struct advice *advice);

/* For the engines. These add to the fix's text and its arguments. Where the command does not take
 * the engine's flags, a flag is said in Python. `value` is NULL for a switch. */
void advice_flag(struct advice *advice, const char *flag, const char *value);
void advice_variable(struct advice *advice, const char *name, const char *value);

/* Adds a shorter context, if the engine would refuse a KV cache of this size without. */
void advice_fit_context(struct advice *advice, uint64_t cache_bytes);

/* Ends the text with what the change frees and what it costs. Returns true. */
bool advice_end(struct advice *advice, const char *text);
#define ADVISE(advice, ...) advice_end(advice, format(__VA_ARGS__))
