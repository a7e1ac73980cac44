/* What `top` and `metrics` say of a launch as it stands, worked out once for every format. */
#pragma once

#include "analyzer/measure/live.h"
#include "analyzer/report/postmortem.h"

struct live_row {
    const struct live_gpu *gpu;
    uint64_t headroom_bytes, least_headroom_bytes; /* now, and in the last minute */
    uint64_t time_left_us;                         /* 0 unless it grows */
};

struct live_report {
    struct live_view view;
    LIST(struct live_row) rows;
    const struct live_row *tightest; /* that will be full first, or else has least room; or NULL */
    struct headroom headroom;
};

/* `passes` is a recent report on the same launch, by which the headroom is put as an input; or
 * NULL. What this keeps may be freed by the caller. */
struct live_report live_report_make(struct live *live, const struct postmortem *passes);

/* Whether a pass has come since `passes` that tells more than those before. */
bool live_report_has_outgrown(const struct live_report *report, const struct postmortem *passes);
