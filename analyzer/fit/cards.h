/* Real cards, and what is taken on them that the simulator cannot produce. All is from cards.json.
 */
#pragma once

#include <stdint.h>

#include "analyzer/base/list.h"

struct card {
    const char *name;        /* as --gpu takes it; NULL for a card that the table lacks */
    const char *driver_name; /* or NULL */
    uint64_t total_bytes, reserved_mib, capability, multiprocessors;
    uint64_t context_mib, ranks_mib, all_reduce_mib;
    bool is_context_guessed, are_ranks_guessed;
    bool is_size_nominal; /* the one in its name, which is more than CUDA reports */
};

/* By one of its names or the driver's, in any case and with any separators. */
bool cards_find(const char *name, struct card *card);

/* One of which only the size is known. */
struct card cards_any(uint64_t total_bytes);

/* The names that --gpu takes, with commas; or those that begin with `start`. */
const char *cards_list(const char *start);

/* What any engine's kernels take once they have been loaded. */
uint64_t cards_kernels_mib(void);

/* The figures for each version of vLLM, as the simulator's SIM_VLLM takes them. */
const char *cards_for_vllm(const struct card *card, uint64_t context_mib);

struct measurement {
    bool is_of_this_card;       /* and of this version */
    uint64_t graph_doubt_bytes; /* by which graphs were seen to exceed what is simulated */
};

/* Returns false if the table has nothing on the engine, or the version is "". */
bool cards_measurement(const struct card *card, const char *engine_folder, const char *version,
                       struct measurement *measurement);
