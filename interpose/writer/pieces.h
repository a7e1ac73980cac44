/* A list of a trace's chunks, and the choice of those that are worth keeping. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One chunk, or several of one kind and epoch that follow one another. */
struct piece {
    uint64_t bytes;
    uint64_t time_us; /* when its epoch began */
    uint32_t magic, epoch;
    bool is_kept;

    /* Only in the backlog. */
    uint64_t number;
    void *data;
};

struct pieces {
    struct piece *items;
    size_t count, capacity;
};

#define FOR_PIECES(name, list) \
    for (struct piece *name = (list)->items; name < (list)->items + (list)->count; name++)

/* Returns false without memory. */
bool pieces_add(struct pieces *list, struct piece piece);

/* Each kind is added in turn, for as long as all that is kept stays within its figure. */
struct budget {
    uint64_t start_up_bytes, landmarks_bytes, recent_bytes, states_bytes;
};

/* Sets is_kept, and returns the bytes kept. The first epoch, the last two and all definitions are
 * kept whatever the budget. */
uint64_t pieces_choose(struct pieces *list, struct budget budget);
