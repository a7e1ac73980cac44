/* How two launches differ, worked out once for every format. Sizes are summed over GPUs. */
#pragma once

#include "analyzer/report/postmortem.h"
#include "analyzer/report/series.h"

enum side {
    SIDE_A,
    SIDE_B,
    SIDE_COUNT
};

struct size_change {
    const char *name, *title; /* for a holder: its phase's name, and its function */
    enum series series;       /* the total counts as free */
    uint64_t bytes[SIDE_COUNT];
};

/* Whether people are shown it: as a term, by its size; and as a holder, by its change. */
bool size_change_has_row(const struct size_change *change);
bool size_change_is_notable(const struct size_change *change);

struct setting_change {
    const char *name;
    const struct launch_setting *sides[SIDE_COUNT]; /* NULL where the trace does not show it */
};

struct comparison {
    const struct postmortem *sides[SIDE_COUNT];
    const char *summary;
    const char *lead; /* the name of the term that matters most, or NULL */
    text_list evidence;

    /* The largest difference comes first in each. */
    LIST(struct size_change) terms;   /* the phases and the rest; then free and total */
    LIST(struct size_change) holders; /* only those that differ */
    LIST(struct setting_change) settings;
};

struct comparison comparison_make(const struct postmortem *a, const struct postmortem *b);

/* B less A. */
static inline int64_t size_change_bytes(const struct size_change *change)
{
    return (int64_t)(change->bytes[SIDE_B] - change->bytes[SIDE_A]);
}

/* One side's value, for people. */
const char *setting_change_text(const struct launch_setting *setting);
