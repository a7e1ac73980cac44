/* One process's memory on one GPU, by address. Its blocks add up to the phases' totals, and the
 * gaps between them to what is cached. */
#pragma once

#include "analyzer/measure/snapshot.h"

struct layout_block {
    uint64_t address;
    struct holding holding;
};

struct layout_segment {
    uint64_t address, bytes, used_bytes;
    uint32_t stack;
    bool is_carved;
    size_t first_block, block_count;
};

/* Both lists are in order of address, and nothing overlaps. Pages that are mapped side by side are
 * one segment. What has no address is given one, above all real ones. */
struct layout {
    LIST(struct layout_segment) segments;
    LIST(struct layout_block) blocks;
};

struct layout layout_take(const struct ledger *ledger, uint32_t ordinal);

/* The segment that holds `address`, or NULL. */
const struct layout_segment *layout_find(const struct layout *layout, uint64_t address);

/* The layouts of all who use a snapshot's GPU, at its moment. */
struct owned_layout {
    const struct replay_process *process; /* the survey's */
    struct layout layout;
};
typedef LIST(struct owned_layout) layout_list;
layout_list layouts_at(const struct survey *survey, const struct gpu_snapshot *gpu);
