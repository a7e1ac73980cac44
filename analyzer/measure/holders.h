/* Groups what is live on a GPU by the stack that allocated it. */
#pragma once

#include "analyzer/replay/replay.h"

/* All that one stack of one process holds, in one phase. */
struct holder {
    const struct replay_process *process;
    uint32_t stack;
    struct label label;
    uint64_t bytes, count;
    uint64_t stranded_bytes; /* cached, in segments that it keeps from being released */
    struct birth first, last;
    uint64_t waves; /* a bit, by hash, for each wave that it has allocations from */
};
typedef LIST(struct holder) holder_list;

uint64_t birth_wave_bit(struct birth birth);

/* Whether memory in these waves came with the work, and not at once. A stage of start-up settles
 * it. */
bool waves_are_many(uint64_t waves, struct label label);

/* Of `gpu` as it stands in a replay, largest first. This visits all that is live. */
holder_list holders_gather(const struct replay_gpu *gpu);
