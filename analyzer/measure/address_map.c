/* Sorts a ledger's extents, and fits the tensors into their segments. */
#include "analyzer/measure/address_map.h"

#include <stdlib.h>

/* Below 2^53, which is as far as JavaScript counts. */
#define MADE_UP_ADDRESS (1ULL << 52)

struct gathering {
    uint32_t ordinal;
    LIST(struct extent) outer, tensors;
};

static void gather(const struct extent *extent, void *argument)
{
    struct gathering *all = argument;
    if (extent->holding.device != all->ordinal || !extent->holding.bytes)
        return;
    if (extent->kind == EXTENT_TENSOR)
        *LIST_ADD(all->tensors) = *extent;
    else
        *LIST_ADD(all->outer) = *extent;
}

/* 0 comes last. */
static int by_address(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return a->address != b->address ? COMPARE(a->address - 1, b->address - 1)
                                    : COMPARE(a->holding.birth.step, b->holding.birth.step);
}

static uint64_t end_of(const struct address_map *map)
{
    const struct segment *last =
        map->segments.count ? &map->segments.items[map->segments.count - 1] : NULL;
    return last ? last->address + last->bytes : 0;
}

static void add_block(struct address_map *map, struct segment *segment, uint64_t address,
                      struct holding holding)
{
    *LIST_ADD(map->blocks) = (struct placed_block){address, holding};
    segment->block_count++;
    segment->used_bytes += holding.bytes;
}

static bool is_page(const struct extent *extent)
{
    return extent->kind == EXTENT_SEGMENT && extent->is_mapped;
}

struct address_map address_map_take(const struct ledger *ledger, uint32_t ordinal)
{
    struct gathering all = {.ordinal = ordinal};
    ledger_visit_extents(ledger, gather, &all);
    uint64_t placed_bytes = 0, end = 0;
    LIST_SORT(all.outer, by_address);
    FOR_EACH (extent, all.outer) {
        placed_bytes += extent->holding.bytes;
        if (extent->address < end)
            extent->address = 0;
        keep_larger(&end, extent->address ? extent->address + extent->holding.bytes : 0);
    }
    LIST_SORT(all.outer, by_address);
    LIST_SORT(all.tensors, by_address);
    uint64_t pooled_bytes = less_by(ledger->devices[ordinal].usage.held_bytes, placed_bytes);
    if (pooled_bytes)
        *LIST_ADD(all.outer) = (struct extent){EXTENT_SEGMENT, .holding.bytes = pooled_bytes};

    struct address_map map = {0};
    size_t next = 0;
    for (size_t i = 0; i < all.outer.count; i++) {
        const struct extent *extent = &all.outer.items[i];
        uint64_t start = extent->address ? extent->address : larger(end_of(&map), MADE_UP_ADDRESS);
        end = start + extent->holding.bytes;
        while (i + 1 < all.outer.count && is_page(extent) && is_page(&all.outer.items[i + 1]) &&
               all.outer.items[i + 1].address == end)
            end += all.outer.items[++i].holding.bytes;
        struct segment *segment = LIST_ADD(map.segments);
        *segment = (struct segment){start, end - start, .stack = extent->holding.stack,
                                    .is_carved = extent->kind == EXTENT_SEGMENT,
                                    .first_block = map.blocks.count};
        if (!segment->is_carved)
            add_block(&map, segment, start, extent->holding);
        for (; segment->is_carved && next < all.tensors.count; next++) {
            struct extent tensor = all.tensors.items[next];
            uint64_t tensor_end = tensor.address + tensor.holding.bytes;
            start = larger(start, tensor.address);
            tensor.holding.bytes = less_by(smaller(tensor_end, end), start);
            if (tensor.holding.bytes)
                add_block(&map, segment, start, tensor.holding);
            start += tensor.holding.bytes;
            if (tensor_end > end)
                break;
        }
    }
    return map;
}

static int compare_to_segment(const void *key, const void *item)
{
    const struct segment *segment = item;
    uint64_t address = *(const uint64_t *)key;
    return address < segment->address ? -1 : address >= segment->address + segment->bytes;
}

const struct segment *address_map_find(const struct address_map *map, uint64_t address)
{
    return map->segments.count ? bsearch(&address, map->segments.items, map->segments.count,
                                         sizeof *map->segments.items, compare_to_segment)
                               : NULL;
}

piece_list address_map_pieces(const struct address_map *map, const struct segment *segment,
                              size_t resolution)
{
    piece_list pieces = {0};
    struct segment_piece *piece = NULL;
    for (size_t i = 0; i < segment->block_count; i++) {
        const struct placed_block *block = &map->blocks.items[segment->first_block + i];
        uint64_t offset = block->address - segment->address, end = offset + block->holding.bytes;
        if (!piece || end - piece->offset >= segment->bytes / resolution)
            *(piece = LIST_ADD(pieces)) = (struct segment_piece){offset, .first = block->holding};
        piece->span_bytes = end - piece->offset;
        piece->bytes += block->holding.bytes;
        piece->count++;
    }
    return pieces;
}
