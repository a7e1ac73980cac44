/* Holds a run to limits and to a baseline. Both are reports as JSON, so that a saved report does as
 * well as a trace. */
#pragma once

#include <jansson.h>

#include "analyzer/base/list.h"
#include "common/format/phase.h"

enum {
    GATE_TOTAL = PHASE_COUNT, /* stands where a phase would, for all of them together */
};

struct gate_limits {
    bool has_most[PHASE_COUNT + 1];
    uint64_t most_bytes[PHASE_COUNT + 1]; /* on any one GPU */
    uint64_t least_headroom_bytes;
    double tolerance; /* as a share of the baseline */
};

struct gate_problem {
    const char *kind, *text;
    const char *phase, *holder; /* or NULL */
    uint64_t bytes, limit_bytes;
};

struct gate_verdict {
    LIST(struct gate_problem) problems;
    text_list notes;
};

/* Returns NULL, or why the tree is not of use, to follow its file's name. */
const char *gate_why_unusable(const json_t *report);

/* Likewise, for one that is of use, but not as a baseline. */
const char *gate_why_no_baseline(const json_t *report);

/* `baseline` may be NULL. */
struct gate_verdict gate_judge(const json_t *run, const json_t *baseline,
                               const struct gate_limits *limits);

/* The part of a report that a baseline needs. It has no name of a user, a host or a file. */
json_t *gate_baseline_of(const json_t *report);
