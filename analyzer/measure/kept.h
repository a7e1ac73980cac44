/* What each stack of one process keeps from round to round, and whether that goes on growing. */
#pragma once

#include "analyzer/measure/failures.h"
#include "analyzer/measure/rounds.h"

/* What one stack holds, other than weights and what belongs to the current round. */
struct kept {
    uint32_t stack;
    struct label label;
    uint64_t bytes, count, stranded_bytes;
    uint64_t failed_bytes; /* that passes made which then failed */
    uint64_t first_step, last_step, first_us, last_us;
    uint64_t least_bytes, most_bytes; /* of one */
    uint64_t rounds;                  /* how many it has allocations from, or has grown in */
    bool is_levelled;                 /* it frees as much as it takes, as a bounded cache does */
    bool has_stopped;                 /* it has long taken nothing */
    bool is_set_up;  /* one tight loop made it, before the work that failed or of assorted sizes */
    bool is_regrown; /* it is one tensor, which is replaced by ever larger ones */
};
typedef LIST(struct kept) kept_list;
typedef LIST(struct holding) holding_list;

/* Whether it was made just before the current round. */
bool kept_is_input(const struct kept *kept, const struct rounds *rounds);

/* Whether it is what the line that failed had made the time before. */
bool kept_is_last_result(const struct kept *kept, const struct failure *failure);

/* Follows a process's stacks. */
struct growth;
struct growth *growth_new(struct stack_roles roles);
void growth_see_change(struct growth *growth, const struct holding *holding, int sign,
                       bool is_restored);
void growth_see(struct growth *growth, const struct allocation *allocation, uint64_t round);
void growth_forget_live(struct growth *growth);
/* After a state that follows a skipped stretch: each holding that is new in it counts as a round.
 */
void growth_see_skipped(struct growth *growth);

/* Sorts `live`, which has all but the weights, and returns what was kept, largest first. What turns
 * out to be part of a pile no longer counts in the current round. */
kept_list kept_gather(holding_list live, const struct growth *growth, struct rounds *rounds,
                      const struct failure *failure);
