/* One process's memory on one GPU, by address. Its blocks add up to the phases' totals, and the
 * gaps between them to what is cached. */
#pragma once

#include "analyzer/replay/replay.h"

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

/* Blocks of a segment that lie too close to tell apart, with the gaps between them. */
struct segment_piece {
    uint64_t offset, span_bytes, bytes, count;
    struct holding first;
};
typedef LIST(struct segment_piece) piece_list;

/* A piece of several blocks spans less than one part in `resolution` of the segment. */
piece_list address_map_pieces(const struct address_map *map, const struct segment *segment,
                              size_t resolution);
