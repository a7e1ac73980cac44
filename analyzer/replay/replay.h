/* Plays a launch's traces side by side, in order of time, each into its own ledger, and joins their
 * devices into GPUs. Two replays of one launch give the same steps. It knows no engine. */
#pragma once

#include "analyzer/read/launches.h"
#include "analyzer/replay/host_samples.h"
#include "common/ledger/ledger.h"

struct replay_process {
    size_t index; /* in the replay's list */
    struct trace *trace;
    struct ledger *ledger;
    const char *host, *name, *command, *python, *tracer; /* "" if unknown */
    text_list variables;                                 /* NAME=value */
    text_list inputs;      /* the facts about a model and a --config file */
    text_list facts;       /* all of them, as KEY=value */
    text_list packages;    /* NAME VERSION */
    text_list rules_texts; /* the user's, as the trace has them */
    struct host_samples host_samples;
    struct replay_gpu *gpus[VLMT_MAX_DEVICES];
    bool is_gone; /* its memory has gone back to the driver */

    /* Private. */
    struct trace_reader reader;
    struct rules *rules;
    struct record next;
    bool has_next, has_real_torch;
    uint64_t next_time_us, alive_us;
};

struct replay_gpu {
    size_t index;     /* in the replay's list */
    uint32_t ordinal; /* as its first user knows it */
    const char *host, *uuid, *name;
    uint64_t total_bytes;
    uint64_t context_changes; /* counts the contexts and processes that have come and gone */
    LIST(struct gpu_user {
        struct replay_process *process;
        uint32_t ordinal;
    })
    users;
    struct usage sum; /* private */
};

struct replay {
    LIST(struct replay_process) processes;
    LIST(struct replay_gpu *) gpus;
    uint64_t steps, time_us; /* so far; the time is of the latest record or death */

    /* Is called before anything happens at `alarm_us` or later, and returns the next such time. */
    uint64_t (*alarm)(void *argument, uint64_t time_us);
    void *alarm_argument;
    uint64_t alarm_us;

    /* Private. */
    const char *rules_text;
    struct replay_process *current;
    uint64_t current_until_us;
};

/* One record, already applied to its process's ledger. Valid until the next step. */
struct step {
    uint64_t number; /* from 1 */
    uint64_t time_us;
    uint64_t thread;
    struct replay_process *process;
    const struct record *record;
    struct replay_gpu *gpu; /* the one that the record names, or NULL */
};

struct replay *replay_new(struct launch_files *launch);
/* Takes the same `step` each time. */
bool replay_step(struct replay *replay, struct step *step);
/* After the last step: lets the next ones be what live processes have written since. */
void replay_resume(struct replay *replay);
/* Likewise then: takes the processes that have ended off their GPUs, if others still run. */
void replay_retire_the_ended(struct replay *replay);
void replay_free(struct replay *replay);

/* The value of a recorded variable in the first process that has it, or NULL. */
const char *replay_variable(const struct replay *replay, const char *name);

/* Whether the step's allocation or failed call is PyTorch's, for a segment to put tensors in. */
bool replay_is_segment(const struct step *step);

/* What the launch's living processes hold on `gpu`. Valid until the next step. */
const struct usage *replay_usage(struct replay_gpu *gpu);

/* Orders GPUs by host and ordinal. */
int replay_compare_gpus(const struct replay_gpu *a, const struct replay_gpu *b);
