/* Plays a launch's traces side by side, in order of time, each into its own ledger, and shows each
 * step to observers. This is the only loop over events. Two replays of one launch give the same
 * steps. It knows no engine and no vendor. */
#pragma once

#include "analyzer/replay/observer.h"

struct replay {
    struct launch_files *launch;
    LIST(struct replay_process) processes;
    gpu_list gpus;

    /* So far. */
    uint64_t steps;
    uint64_t record_us; /* the latest time of a record */
    uint64_t time_us;   /* likewise, of a record or a death */

    /* For seeking.c. */
    bool has_skipped_too_much;
    unsigned tries;
};

struct replay *replay_new(struct launch_files *launch);
void replay_free(struct replay *replay);

/* Plays to the end, or for as long as an observer wants. The ledgers then stay as they are. */
void replay_play(struct replay *replay, observer_list observers);

/* Plays the launch of `first` once more, on a replay that lasts only for this call. */
void replay_repeat(const struct replay *first, observer_list observers);

/* Likewise, through a view of that launch whose filters change or drop text. It plays to the end,
 * and `first` then has the view's text in place of its own. The steps keep their numbers. */
void replay_repeat_in_view(struct replay *first, const struct launch_files *view,
                           observer_list observers);

/* After playing to the end: lets the next steps be what live processes have written since. */
void replay_resume(struct replay *replay);
/* Likewise then: takes the processes that have ended off their GPUs, if others still run or it
 * `drops_the_last`. */
void replay_drop_the_ended(struct replay *replay, bool drops_the_last);

/* The value of a recorded variable in the first process that has it, or NULL. */
const char *replay_variable(const struct replay *replay, const char *name);
