/* One GPU of a replay: the devices of all the processes that share it. */
#pragma once

#include "analyzer/replay/process.h"

/* A step, with its time and what the launch then held of one GPU. */
struct instant {
    uint64_t step, time_us, held_bytes;
};

struct replay_gpu {
    size_t index;     /* in the replay's list */
    uint32_t ordinal; /* as its first user knows it */
    const char *host, *uuid, *name;
    uint64_t total_bytes;
    bool is_integrated;       /* its memory is the host's */
    uint64_t context_changes; /* counts the contexts and processes that have come and gone */
    LIST(struct gpu_user {
        struct replay_process *process;
        uint32_t ordinal;
    })
    users;
    struct instant last; /* the last step of the user whose records ran out latest */
    uint64_t death_step; /* the latest step after which a user died with memory here, or 0 */

    /* Private to this folder. */
    LIST(struct gpu_user) living; /* the users that are not gone, so that the others cost nothing */
    struct usage sum;
};
typedef LIST(struct replay_gpu *) gpu_list;

/* What the launch's living processes hold on `gpu`. Valid until the next step. */
const struct usage *gpu_usage(struct replay_gpu *gpu);

/* The least cache that was pinned at any moment since this last started anew. For one observer. */
uint64_t gpu_least_pinned_bytes(struct replay_gpu *gpu, bool starts_anew);

/* Orders GPUs by host and ordinal. */
int gpu_compare(const struct replay_gpu *a, const struct replay_gpu *b);

/* The rest is for this folder. */

/* Makes a process a user of the GPU that its device is, and adds that to `gpus` if it is new. */
struct replay_gpu *gpu_join(gpu_list *gpus, struct replay_process *process, uint32_t ordinal);

/* Takes in the process's next record. `gpu` is the one that it names, or NULL. */
void gpu_learn(struct replay_gpu *gpu, const struct replay_process *process);

/* Takes a process that has ended off its GPUs. */
void gpus_leave(struct replay_process *process);
