/* What one process's samples say of the machine around it: the host's memory, the GPUs that it can
 * see, and who else is on them. */
#pragma once

#include "analyzer/base/amounts.h"
#include "analyzer/base/list.h"
#include "common/ledger/ledger.h"

/* All 0 before the first sample. */
struct host_memory {
    uint64_t time_us;
    uint64_t total_bytes, available_bytes, resident_bytes;
    uint64_t limit_bytes, group_bytes; /* of the control group; 0 if it has no limit */
    uint64_t shared_bytes;             /* host_shared_bytes, then */
};

struct visible_gpu {
    const char *uuid, *name; /* NULL if the ordinal is not visible */
    uint64_t total_bytes, free_bytes;
    bool is_free_known;
};

struct neighbour {
    char name[64];
    uint32_t pid;
    uint64_t bytes; /* 0 if NVML does not say */
};
typedef LIST(struct neighbour) neighbour_list;

/* It changes all through a long trace, so it has a fixed size. */
struct neighbour_set {
    struct neighbour items[128];
    size_t count;
};

struct host_samples {
    struct host_memory host, earlier_host; /* the last two samples */
    struct visible_gpu visible[VLMT_MAX_DEVICES];
    struct neighbour_set neighbours; /* the list that the last neighbours record ended */

    /* Private. */
    struct neighbour_set gathered;
};

/* What a process holds of the host's memory by way of integrated GPUs. Managed memory is left out,
 * as it may never have been touched. */
uint64_t host_shared_bytes(const struct ledger *ledger);

void host_samples_see(struct host_samples *samples, const struct ledger *ledger,
                      const struct record *record, uint64_t time_us);
