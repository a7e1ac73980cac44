/* A moment of a launch, as a user or a diagnosis asks for it. */
#pragma once

#include "analyzer/replay/replay.h"

struct moment {
    enum moment_kind {
        AT_DEFAULT, /* the failure, or else the peak */
        AT_FAILURE,
        AT_PEAK,
        AT_END,
        AT_TIME
    } kind;
    uint64_t step, time_us; /* for AT_FAILURE and AT_TIME; otherwise each GPU has its own */
    bool is_once_started;   /* for AT_PEAK: leaves out start-up, if the engine got through that */
};

extern const char *const moment_names[];

/* Reads one of those names, a time in a launch that began at `start_us`, or NULL for AT_DEFAULT. */
bool moment_parse(const char *text, uint64_t start_us, struct moment *moment);

/* For AT_TIME, finds the step: the last before any later one, or 0. */
struct observer moment_observer(struct moment *moment);
