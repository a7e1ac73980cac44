/* The first pass over a launch: how it ended, what failed, and which moments are worth a look. */
#pragma once

#include "analyzer/measure/failures.h"
#include "analyzer/measure/timeline.h"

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

struct gpu_summary {
    struct usage peak;
    uint64_t peak_step;
    struct usage started_peak;  /* the same, from when it has started and has a KV cache */
    uint64_t started_peak_step; /* 0 unless the peak itself came before that */
    bool is_peak_early;
    uint64_t peak_phase_bytes[PHASE_COUNT]; /* each phase's own peak */
    uint64_t last_step;                     /* of any process that uses the GPU */
    uint64_t total_bytes;
    uint64_t query_step, query_us; /* of the program's last question about free memory */
    const struct replay_process *query_process;
    uint32_t query_stack;
    uint64_t queried_bytes; /* in use then */
    bool has_grown_since;
    bool has_started; /* the engine has made its KV cache, or has served */
};

struct mark {
    const char *name;
    uint64_t time_us, used_bytes; /* by its process, on all GPUs */
    uint32_t pid;
};

/* A stretch of one process whose events are not in its trace. */
struct gap {
    const struct replay_process *process;
    uint64_t start_us, end_us;
};

enum {
    SUMMARY_MAX_MARKS = 16
};

struct launch_summary {
    struct launch_files *launch;
    struct replay *replay; /* at its end */
    enum outcome outcome;  /* never refused: that takes a diagnosis */
    bool has_exit_status;
    bool may_be_running;     /* nothing tells its files from copies of a running launch's */
    int exit_status, signal; /* of the launch; `signal` is 0 unless it is known */
    struct failures failures;
    LIST(struct gpu_summary) gpus; /* in the replay's order */
    struct timeline timeline;      /* a coarse one */
    uint64_t end_us;
    struct mark marks[SUMMARY_MAX_MARKS]; /* the latest, oldest first */
    size_t mark_count;
    LIST(struct gap) gaps;
    bool is_complete;
    text_list notes;
};

struct launch_summary *summary_make(struct launch_files *launch);

/* Has only the outcome (never oom), the exit status and the signal. The launch need not be loaded.
 */
struct launch_summary summary_of_headers(struct launch_files *launch);

static inline bool summary_ended_badly(const struct launch_summary *summary)
{
    return summary->outcome != OUTCOME_OK && summary->outcome != OUTCOME_RUNNING;
}

/* The outcome of one process, leaving its failures aside. */
enum outcome summary_process_outcome(const struct launch_summary *summary,
                                     const struct trace *trace);
