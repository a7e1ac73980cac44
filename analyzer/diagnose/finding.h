/* What a cause has to say: its bytes, its sentences and its fixes. */
#pragma once

#include <stdint.h>

#include "analyzer/base/list.h"

/* The edit that a fix makes, whatever the engine calls it. docs/reference/json.md says what each
 * factor means. */
#define CHANGES(X)                                       \
    X(CHANGE_OTHER, "other")                             \
    X(CHANGE_SCALE_INPUT, "scale-input")                 \
    X(CHANGE_SCALE_BATCH, "scale-batch")                 \
    X(CHANGE_CHUNK, "chunk")                             \
    X(CHANGE_SCALE_CACHE, "scale-kv-cache")              \
    X(CHANGE_NO_CACHE, "no-kv-cache")                    \
    X(CHANGE_LAST_LOGITS, "last-logits")                 \
    X(CHANGE_EFFICIENT_ATTENTION, "efficient-attention") \
    X(CHANGE_INFERENCE_MODE, "inference-mode")           \
    X(CHANGE_CHECKPOINT, "checkpoint-activations")       \
    X(CHANGE_SCALE_OPTIMIZER, "scale-optimizer-state")   \
    X(CHANGE_SCALE_TRAINABLE, "scale-trainable")         \
    X(CHANGE_RELEASE_HOLDER, "release-holder")           \
    X(CHANGE_RELEASE_MODEL, "release-model")             \
    X(CHANGE_UNLOAD_OTHER_MODEL, "unload-other-model")   \
    X(CHANGE_SCALE_WEIGHTS, "scale-weights")             \
    X(CHANGE_OFFLOAD_WEIGHTS, "offload-weights")         \
    X(CHANGE_LOAD_ON_CPU, "load-on-cpu")                 \
    X(CHANGE_MORE_GPUS, "more-gpus")                     \
    X(CHANGE_EVEN_SPLIT, "even-split")                   \
    X(CHANGE_REMOVE_PROCESS, "remove-other-process")     \
    X(CHANGE_EXPANDABLE_SEGMENTS, "expandable-segments") \
    X(CHANGE_EMPTY_CACHE, "empty-cache")                 \
    X(CHANGE_NO_GRAPHS, "no-graphs")                     \
    X(CHANGE_RAISE_LIMIT, "raise-limit")                 \
    X(CHANGE_SCALE_BUDGET, "scale-budget")               \
    X(CHANGE_HOST_MEMORY, "more-host-memory")

#define CHANGE_ENUMERATOR(enumerator, name) enumerator,
enum change_kind {
    CHANGES(CHANGE_ENUMERATOR) CHANGE_KIND_COUNT
};
extern const char *const change_names[CHANGE_KIND_COUNT];

struct change {
    enum change_kind kind;
    double factor;     /* 0 if the kind has none */
    bool is_replayed;  /* the interrupted work fits under this edit; otherwise it is an estimate */
    bool is_simulated; /* the whole command was run with it, and fits */
};

struct fix {
    const char *text;
    text_list args; /* to append to the command */
    text_list env;  /* NAME=value */
    struct change change;
};

/* Many things could each be taken away to make a run fit. Of those, the earlier here leads. */
enum standing {
    STANDING_CHANGED,  /* it was not so at the last good pass */
    STANDING_WASTE,    /* the work has no need of it */
    STANDING_WORK,     /* one part of the work stands out */
    STANDING_RESERVE,  /* it was taken in advance, and more than was needed */
    STANDING_BASELINE, /* the model or the work is simply too large */
    STANDING_AID,      /* it helps with one of those */
    STANDING_REMARK,   /* it is no cause */
};

struct finding {
    const char *id; /* NULL if the cause does not apply */
    const char *summary;
    const char *title; /* of its bytes, in the sum */
    enum standing standing;
    uint64_t excess_bytes;
    uint64_t knock_on_bytes; /* of other rows, that would go with it */
    uint64_t pass_bytes;     /* of the excess, what lies in the interrupted pass */
    bool is_sure;            /* the program has been seen to do well without it */
    bool is_own_need; /* it is of the model or the input, and not of something in their way */
    text_list evidence;
    LIST(struct fix) fixes;
    text_list futile; /* popular remedies that will not help here */
};
typedef LIST(struct finding) finding_list;

#define EVIDENCE(finding, ...) (*LIST_ADD((finding).evidence) = format(__VA_ARGS__))
#define FUTILE(finding, ...) (*LIST_ADD((finding).futile) = format(__VA_ARGS__))
#define FIX(finding, made, ...) \
    (*LIST_ADD((finding).fixes) = (struct fix){format(__VA_ARGS__), .change = (made)})

static inline struct change replayed(enum change_kind kind, double factor)
{
    return (struct change){kind, factor, .is_replayed = true};
}

static inline struct change estimated(enum change_kind kind, double factor)
{
    return (struct change){kind, factor, .is_replayed = false};
}
