/* Groups what is live on a GPU by the stack that allocated it. */
#pragma once

#include "analyzer/measure/snapshot.h"

/* Fills in the snapshot's holders, its count of processes and what each stage still holds, from
 * `gpu` as it stands in a replay. */
void holders_gather(struct gpu_snapshot *snapshot, const struct replay_gpu *gpu);
