/* Follows a replay to tell the failures that the program got past from the one to explain. */
#pragma once

#include "analyzer/replay/replay.h"

enum {
    FAILURES_LISTED = 8
};

struct failure {
    uint64_t step; /* 0 if there is no such failure */
    uint64_t time_us;
    struct replay_process *process;
    struct replay_gpu *gpu;
    uint32_t ordinal, stack, call;
    uint64_t bytes; /* 0 if the call states no size */
    enum vlmt_memory memory;
    struct label label;
    struct host_memory host;
    bool has_failed_call;  /* false if PyTorch gave up without asking CUDA */
    bool follows_failures; /* so a larger GPU would have had another history */
};

struct failures {
    /* The one that ended the launch. Or else, while it runs, the latest that PyTorch raised. */
    struct failure fatal;

    /* The latest of the others, oldest first, and how many there were. */
    struct failure others[FAILURES_LISTED];
    uint64_t other_count;

    /* Calls that PyTorch repeated with success, after it had emptied its cache. */
    struct failure last_retry;
    uint64_t retry_count;

    /* Private. */
    LIST(struct open_failure) open, ended;
    struct failure last_raised;
};

struct observer failures_observer(struct failures *failures);

/* After the replay: settles those still open. `is_launch_ok` says whether the whole launch exited
 * with 0, and `may_be_running` whether its files may be copies of a running launch's. */
void failures_close(struct failures *failures, bool is_launch_ok, bool may_be_running);

/* How many of `others` are filled. */
size_t failures_listed_count(const struct failures *failures);

/* The latest that the program got past, or else the last retry; or NULL. */
const struct failure *failures_recovered(const struct failures *failures);
