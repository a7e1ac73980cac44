/* Everything that a report says about a launch, worked out once for every format. */
#pragma once

#include "analyzer/diagnose/cause.h"

enum {
    DEFAULT_HOLDERS = 5
};

struct postmortem {
    const struct launch_summary *summary;
    enum outcome outcome;
    struct launch_config setup;
    struct model model;
    struct hosts hosts;
    size_t launch_count;        /* that the paths held */
    const char *selection_note; /* says which was taken, or is NULL; the notes say so too */

    const struct failure *failure;          /* NULL unless the outcome is oom */
    const struct gpu_snapshot *failure_gpu; /* at that moment */

    /* The GPUs at the moment that the user asked for: `summary->gpus.count` of them. */
    enum moment_kind moment;
    const struct failure *shown_failure; /* for AT_FAILURE; may be one that was recovered from */
    const struct gpu_snapshot **gpus;    /* by host and ordinal */
    const struct gpu_snapshot *focus;    /* the one that failed, or the fullest; NULL if none */
    size_t holder_limit;

    finding_list findings; /* main cause first */
    bool has_cause;        /* the first finding is why the launch ended */
    text_list notes;
};

/* AT_DEFAULT is the failure, or else the peak. `model` overrides the trace's, unless it is NULL. */
struct postmortem *postmortem_make(const struct launch_summary *summary, struct moment moment,
                                   const struct model *model);

/* The steps at which the GPUs are shown, in order, and then UINT64_MAX. */
const uint64_t *postmortem_steps(const struct postmortem *report);
