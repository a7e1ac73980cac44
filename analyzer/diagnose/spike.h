/* The part of the interrupted work that stands out, beside what that part had needed before. */
#pragma once

#include "analyzer/diagnose/forecast/forecast.h"
#include "analyzer/measure/pass_input.h"

struct spike {
    enum phase phase;    /* PHASE_COUNT if no work that follows an input was at hand */
    enum phase part;     /* the same, unless a module's arguments say better than the rules do */
    enum need_kind kind; /* NEED_LOGITS, NEED_OUTSIDE or NEED_PLAIN */
    uint64_t peak_bytes; /* of the phase, by the forecast */
    struct earlier_peaks earlier;
    uint64_t rise_bytes;  /* over the highest of those, leaving aside what is kept in vain */
    uint64_t saved_bytes; /* what that adds to the rise: autograd, a KV cache or matrices */
    uint64_t stale_bytes; /* of the rise: the failing line's last result, which is still held */
    uint64_t input_bytes; /* that was made just before an unusual pass, and has grown with it */
    bool is_unusual;      /* far above what is usual for this program */
    struct pass_input input;
};

struct spike spike_of(const struct evidence *evidence, const struct forecast *forecast);

/* The id of the finding for a spike of that kind, in that part. */
const char *spike_id(enum need_kind kind, enum phase part);
