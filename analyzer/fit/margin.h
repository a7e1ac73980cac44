/* How much a dry run had to spare, and by how much a real card may differ. */
#pragma once

#include "analyzer/fit/dry_run.h"

struct margin {
    int64_t bytes;
    uint64_t error_bytes;
    uint64_t work_bytes;  /* that the passes held, at the tightest moment */
    bool is_of_cache;     /* it is what the KV cache has beyond one longest request */
    bool counts_on_cache; /* it clears the error only if PyTorch can reuse what it has cached */
};

/* Of the GPU's memory, from a time on, which may be 0. */
struct margin margin_of_work(const struct dry_run *run, const struct postmortem *report,
                             uint64_t since_us);

/* The tighter of that and the KV cache's, for a run that did not fail. */
struct margin margin_of_run(const struct dry_run *run, const struct postmortem *report);

/* `report` may be NULL. If the error is wider than on a measured card, *reason says why. */
uint64_t margin_error_bytes(const struct question *question, const struct postmortem *report,
                            const char **reason);

static inline bool margin_is_clear(struct margin margin)
{
    return margin.bytes >= (int64_t)margin.error_bytes;
}
