/* What only some formats show. It takes time or memory, so a report measures it only if asked. */
#pragma once

#include "analyzer/measure/map_changes.h"
#include "analyzer/measure/phase_peaks.h"
#include "analyzer/measure/slack_segments.h"
#include "analyzer/measure/snapshot.h"

struct extras_wanted {
    size_t (*timeline_slots)(size_t gpu_count); /* NULL for no timeline */
    bool samples_holders;                       /* at that timeline's points */
    bool has_close_up; /* that timeline is finer before a failure that is shown */
    bool has_slack_segments, has_map_changes, has_phase_peaks;
};

/* One process's memory on one GPU, up to that GPU's moment. */
struct followed_user {
    const struct gpu_snapshot *gpu;
    size_t place; /* among that GPU's users */
    struct map_changes changes;
};

/* What was not wanted is empty. */
struct extras {
    struct timeline timeline;             /* finest around the moment, which is one of its points */
    struct slack_segments slack_segments; /* at the failure */
    LIST(struct followed_user) users;     /* by the host and ordinal of their GPUs */
    struct phase_peaks *phase_peaks;      /* for each of the summary's GPUs */
};

struct extras_request {
    struct extras_wanted wanted;
    const struct launch_summary *summary;
    struct moment moment;
    const struct gpu_snapshot *gpus; /* at that moment; they need not be taken yet */
    uint64_t step_limit;             /* of the map's changes */
};

/* Adds the observers that fill `extras` in, in a repeat of the summary's replay. */
void extras_observe(struct extras *extras, const struct extras_request *request,
                    observer_list *observers);

/* After that replay. */
void extras_end(struct extras *extras);
