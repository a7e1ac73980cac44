/* What `vlmtrace fit` found, beside the post-mortem of its run. */
#pragma once

#include "analyzer/measure/pass_input.h"

#define VERDICTS(X)               \
    X(VERDICT_UNKNOWN, "unknown") \
    X(VERDICT_FITS, "fits")       \
    X(VERDICT_DOES_NOT_FIT, "does-not-fit")

#define VERDICT_ENUMERATOR(enumerator, name) enumerator,
enum fit_verdict {
    VERDICTS(VERDICT_ENUMERATOR)
};

struct fit_answer {
    enum fit_verdict verdict;
    bool has_margin;
    int64_t margin_bytes; /* below 0 by what it lacks */
    uint64_t error_bytes;
    uint64_t weights_bytes, cache_tokens; /* of one GPU, as the engine logs them; or 0 */
    struct pass_input largest;            /* of no kind unless one was found */
    bool is_largest_capped;               /* by the engine's own limit, and not by memory */
    text_list sentences;                  /* the verdict first */
};
