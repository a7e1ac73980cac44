/* Everything that a report says about a launch, worked out once for every format. */
#pragma once

#include "analyzer/diagnose/account.h"
#include "analyzer/diagnose/finding.h"
#include "analyzer/report/extras.h"
#include "analyzer/report/fit_answer.h"
#include "analyzer/report/outlook.h"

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
    uint64_t usable_bytes;                  /* of what was free then, less what was kept back */
    uint64_t work_start_us;                 /* of the pass or the load that it interrupted, or 0 */
    uint64_t account_bytes[ROW_COUNT];
    struct deficit deficit;
    struct pass_input input, largest_input; /* that failed; of that kind, that had succeeded */

    /* The GPUs at the moment that the user asked for: `summary->gpus.count` of them. */
    enum moment_kind moment;
    const struct failure *shown_failure; /* for AT_FAILURE; may be one that was recovered from */
    const struct gpu_snapshot **gpus;    /* by host and ordinal */
    const struct gpu_snapshot *focus;    /* the one that failed, or the fullest; NULL if none */
    size_t holder_limit;
    struct extras extras;
    bool shows_slack_segments; /* they explain the failure */

    finding_list findings; /* main cause first */
    bool has_cause;        /* the first finding is why the launch ended */
    text_list notes;
    struct outlook outlook; /* empty if there is a cause */

    bool is_simulated;            /* its GPUs were */
    const struct fit_answer *fit; /* or NULL */
};

/* Any of it may be left zeroed. */
struct postmortem_request {
    const char *at;            /* the moment, as for moment_parse */
    bool skips_start_up;       /* in a peak that is shown by default */
    const struct model *model; /* overrides the trace's */
    bool hides_names;          /* of users and hosts, and addresses and folders */
    struct scrubber *scrubber; /* for that, if launches are shown together */
    struct extras_wanted extras;
    uint64_t step_limit;  /* of the map's changes: how many steps before the moment */
    uint64_t spare_bytes; /* that each fix is to leave over */
};

/* Replays a launch twice, whatever is asked for. `request` may be NULL. */
struct postmortem *postmortem_of(struct launch_files *launch,
                                 const struct postmortem_request *request);

/* The second of those, for a summary that was made with the request's `at`. Names that it hides are
 * then gone from the summary too. */
struct postmortem *postmortem_make(struct launch_summary *summary,
                                   const struct postmortem_request *request);

/* The failure whose stack is shown, or NULL. */
static inline const struct failure *postmortem_told_failure(const struct postmortem *report)
{
    return report->failure ? report->failure : report->shown_failure;
}

/* The id of the first finding, or NULL. */
static inline const char *postmortem_lead_id(const struct postmortem *report)
{
    return report->findings.count ? report->findings.items[0].id : NULL;
}

/* "vLLM 0.19.0", or NULL if no engine is recognised. */
const char *postmortem_engine(const struct postmortem *report);
