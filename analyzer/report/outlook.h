/* For a launch that has not failed: what it has to spare, and what keeps growing. */
#pragma once

#include "analyzer/diagnose/outlook/headroom.h"
#include "analyzer/measure/launch_summary.h"

struct gpu_outlook {
    struct scaling scaling;
    const struct replay_process *process; /* whose stack the next one has */
    const struct kept *rising;            /* or NULL */

    /* Private. */
    struct rest rest;
};

struct outlook {
    LIST(struct gpu_outlook) gpus; /* in the order of the replay's; none if it was not observed */
    struct headroom headroom;
};

/* Adds the observers that it needs, for a repeat of the summary's replay. */
void outlook_observe(struct outlook *outlook, const struct launch_summary *summary,
                     observer_list *observers);

/* After that replay. */
void outlook_end(struct outlook *outlook, const struct launch_summary *summary,
                 const struct launch_config *setup, const struct model *model);
