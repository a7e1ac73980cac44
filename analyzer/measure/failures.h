/* Follows a replay to tell the failures that the program recovered from, from those it did not. */
#pragma once

#include "analyzer/replay/replay.h"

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
    bool has_failed_call; /* false if PyTorch gave up without asking CUDA */
};

struct failures {
    struct failure fatal;     /* the first that was not recovered from */
    struct failure recovered; /* the first that was */
    uint64_t recovered_count;

    /* Private. */
    LIST(struct open_failure) open;
};

struct observer failures_observer(struct failures *failures);

/* After the replay: settles those still open. `is_launch_ok` says whether the whole launch exited
 * with 0. */
void failures_close(struct failures *failures, bool is_launch_ok);
