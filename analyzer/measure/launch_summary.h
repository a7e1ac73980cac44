/* The first replay of a launch: how it ended, what failed, and which moments are worth a look. */
#pragma once

#include "analyzer/measure/failures.h"
#include "analyzer/measure/gaps.h"
#include "analyzer/measure/gpu_summary.h"
#include "analyzer/measure/marks.h"
#include "analyzer/measure/timeline.h"
#include "analyzer/measure/tracer_notes.h"

/* In order of precedence. */
#define OUTCOMES(X)               \
    X(OUTCOME_OOM, "oom")         \
    X(OUTCOME_REFUSED, "refused") \
    X(OUTCOME_RUNNING, "running") \
    X(OUTCOME_KILLED, "killed")   \
    X(OUTCOME_FAILED, "failed")   \
    X(OUTCOME_OK, "ok")

#define OUTCOME_ENUMERATOR(enumerator, name) enumerator,
enum outcome {
    OUTCOMES(OUTCOME_ENUMERATOR)
};
extern const char *const outcome_names[];

struct launch_summary {
    struct launch_files *launch;
    struct replay *replay; /* at its end */
    enum outcome outcome;  /* never refused: that takes a diagnosis */
    bool has_exit_status;
    bool may_be_running;     /* nothing tells its files from copies of a running launch's */
    int exit_status, signal; /* of the launch; `signal` is 0 unless it is known */
    uint64_t end_us;
    bool is_complete;
    bool is_sound; /* complete but for thinning, which keeps the first failure */

    /* What the observers found. */
    struct moment moment; /* the one to report on */
    struct failures failures;
    gpu_summary_list gpus;
    struct timeline timeline; /* a coarse one */
    gap_list gaps;
    struct marks marks;
    struct tracer_notes tracer_notes;
};

/* `at` is the moment to report on, in a form that moment_parse takes. The caller may free the
 * summary's replay once nothing that came of it is needed. */
struct launch_summary *summary_make(struct launch_files *launch, const char *at);

/* Plays the launch again for `observers`. If `view` is not NULL, it is played through that, as by
 * replay_repeat_in_view, and the summary is of the view from then on. */
void summary_repeat(struct launch_summary *summary, const struct launch_files *view,
                    observer_list observers);

/* Has only the outcome (never oom), the exit status and the signal. The launch need not be loaded.
 */
struct launch_summary summary_of_headers(struct launch_files *launch);

static inline bool summary_ended_badly(const struct launch_summary *summary)
{
    return summary->outcome != OUTCOME_OK && summary->outcome != OUTCOME_RUNNING;
}

/* Whether a worker that has no ending was stopped on purpose: the launch ended well, and its first
 * process was itself told to stop, or is not known to have left its workers alone. */
bool summary_was_stopped_by_parent(const struct launch_summary *summary, const struct trace *trace);

/* The outcome of one process, leaving its failures aside. */
enum outcome summary_process_outcome(const struct launch_summary *summary,
                                     const struct trace *trace);
