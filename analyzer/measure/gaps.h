/* Where events are missing from the traces, and a state stands for them. */
#pragma once

#include "analyzer/replay/replay.h"

struct gap {
    const struct replay_process *process;
    uint64_t start_us, end_us;
};
typedef LIST(struct gap) gap_list;

struct observer gaps_observer(gap_list *gaps);

/* From the first to the last of the gaps of a trace that was thinned or resumed; otherwise its end
 * is 0. */
struct gap gaps_by_thinning(gap_list gaps, const struct replay_process *process);
