/* One process's memory on one GPU, by address. Its blocks add up to the phases' totals, and the
 * gaps between them to what is cached. */
#pragma once

#include "analyzer/measure/snapshot.h"

struct placed_block {
    uint64_t address;
    struct holding holding;
};

struct segment {
    uint64_t address, bytes, used_bytes;
    uint32_t stack;
    bool is_carved;
    size_t first_block, block_count;
};

/* Both lists are in order of address, and nothing overlaps. Pages that are mapped side by side are
 * one segment. What has no address is given one, above all real ones. */
struct address_map {
    LIST(struct segment) segments;
    LIST(struct placed_block) blocks;
};

struct address_map address_map_take(const struct ledger *ledger, uint32_t ordinal);

/* The segment that holds `address`, or NULL. */
const struct segment *address_map_find(const struct address_map *map, uint64_t address);

/* The maps of all who use a snapshot's GPU, at its moment. */
struct owned_address_map {
    const struct replay_process *process; /* the summary's */
    struct address_map map;
};
typedef LIST(struct owned_address_map) address_map_list;
address_map_list address_maps_at(const struct launch_summary *summary,
                                 const struct gpu_snapshot *gpu);
