/* What the tracer read in the engine's own objects. On a version where it did not know where to
 * look, and in an older trace, all of it is unknown. */
#pragma once

#include "analyzer/replay/replay.h"
#include "common/engines/facts.h"

struct observed_setting {
    const char *name;
    const char *value; /* NULL for None; "true" or "false" for a switch */
    bool is_derived;   /* the engine works a value out, so having one does not show it was given */
    bool is_given;     /* the engine noted that it was */
};

struct observed {
    LIST(struct observed_setting) settings;
    double facts[FACT_COUNT]; /* 0 if unknown */
    bool knows[FACT_COUNT];

    /* An exception that a process printed, and after which it ran no model again. With a refusal,
     * that is the refusal's. The stack's innermost frame raised it. */
    const struct replay_process *raiser; /* or NULL */
    const char *exception;               /* its class */
    uint32_t raise_stack;
    enum refusal refusal;
};

/* Where processes differ, the one that refused or ran out of memory counts. */
struct observed observed_learn(const struct replay *replay);

/* A fact as a size or a count: 0 if it is unknown or negative. */
static inline uint64_t observed_count(const struct observed *observed, enum engine_fact fact)
{
    double value = observed->facts[fact];
    return value > 0 && value < (double)RECORD_MAX_BYTES ? (uint64_t)value : 0;
}
