/* Puts each byte of the GPU in exactly one row, and works out what the interrupted work lacked. */
#pragma once

#include "analyzer/diagnose/spike.h"

#define ROWS(X)                                                                               \
    X(ROW_NEIGHBOURS, "other_processes")                                                      \
    X(ROW_STRAY, "stray_processes") /* of the launch, with no model on this GPU */            \
    X(ROW_CONTEXTS, "cuda_contexts")                                                          \
    X(ROW_HOST, "host_use") /* of an integrated GPU: the system, and the launch's own */      \
    X(ROW_UNTRACKED, "untracked_growth")                                                      \
    X(ROW_STRANDED, "stranded_cache")                                                         \
    X(ROW_COPY, "second_copy")                                                                \
    X(ROW_WIDTH, "surplus_width")                                                             \
    X(ROW_WEIGHTS, "weights")                                                                 \
    X(ROW_CACHE, "kv_cache")             /* that was set aside */                             \
    X(ROW_GROWN_CACHE, "grown_kv_cache") /* that earlier passes made */                       \
    X(ROW_GRAPHS, "cuda_graphs")                                                              \
    X(ROW_COMMUNICATION, "communication")                                                     \
    X(ROW_TRAINING, "training_state") /* from earlier steps */                                \
    X(ROW_SAVED, "saved_by_autograd") /* in earlier passes, with no backward pass to come */  \
    X(ROW_PILED_UP, "piled_up")       /* from pass to pass */                                 \
    X(ROW_KEPT, "kept")               /* all else from earlier, and by the launch's others */ \
    X(ROW_WORK, "this_pass")                                                                  \
    X(ROW_FREE, "free")

#define ROW_ENUMERATOR(enumerator, name) enumerator,
enum row {
    ROWS(ROW_ENUMERATOR) ROW_COUNT
};
extern const char *const row_names[ROW_COUNT];

struct deficit {
    uint64_t least_bytes;  /* no smaller addition to the GPU would have done; 0 with no deficit */
    uint64_t likely_bytes; /* by the forecast */
};

/* All but the evidence and the rows is zeroed unless the GPU was full or a limit refused. */
struct account {
    const struct evidence *evidence;
    uint64_t rows[ROW_COUNT];   /* they add up to the GPU's size and what is oversubscribed */
    uint64_t pinned[ROW_COUNT]; /* of the stranded cache, what each row's tensors keep there */
    bool is_neighbour_inferred; /* NVML did not give its size */
    struct forecast forecast;
    struct spike spike;
    struct deficit deficit;
};

struct account account_make(const struct evidence *evidence);

/* The row of something that the process that failed has kept from earlier passes. */
enum row account_row_of(const struct account *account, const struct kept *kept);

/* What a process of the launch has on a GPU that holds no model of its own, if another's is there;
 * or 0. This has its CUDA context. */
uint64_t account_stray_bytes(const struct gpu_snapshot *gpu, const struct replay_process *process);

/* The weights and KV cache that one process, or with NULL any, has on a GPU. */
uint64_t account_model_bytes(const struct gpu_snapshot *gpu, const struct replay_process *process);

/* Whether the weights leave next to nothing, or were loading with little else in their way. */
bool account_is_full_of_weights(const struct account *account);

/* Whether more is stranded, by tensors from before, than the whole pass needs. */
bool account_is_mostly_stranded(const struct account *account);

/* Whether other threads' passes held what this one lacked, and it would have fitted alone. */
bool account_has_overlap(const struct account *account);

/* What the allocator is likely to waste on so many bytes of a pass. */
static inline uint64_t account_waste_of(uint64_t bytes)
{
    return bytes / 16;
}

/* What the interrupted work could have had, beside all else. */
uint64_t account_room_bytes(const struct account *account);
