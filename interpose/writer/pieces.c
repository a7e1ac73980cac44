/* Chooses the epochs and the states to keep. */
#include "interpose/writer/pieces.h"

#include <stdlib.h>

#include "interpose/writer/landmarks.h"

enum {
    MAX_STATES = 64, /* that are kept without their epochs */
};

bool pieces_add(struct pieces *list, struct piece piece)
{
    if (list->count == list->capacity) {
        struct piece *grown = reallocarray(list->items, 2 * list->capacity + 64, sizeof *grown);
        if (!grown)
            return false;
        list->items = grown;
        list->capacity = 2 * list->capacity + 64;
    }
    list->items[list->count++] = piece;
    return true;
}

static uint64_t kept_bytes(const struct pieces *list)
{
    uint64_t bytes = 0;
    FOR_PIECES (piece, list)
        bytes += piece->is_kept ? piece->bytes : 0;
    return bytes;
}

/* Returns false if that would keep more than `budget_bytes` in all, or if its events are gone. */
static bool keep_epoch(struct pieces *list, uint32_t epoch, uint64_t budget_bytes)
{
    uint64_t bytes = 0, more_bytes = 0;
    bool has_events = epoch == landmarks.epoch;
    FOR_PIECES (piece, list) {
        bytes += piece->is_kept ? piece->bytes : 0;
        more_bytes += piece->epoch == epoch && !piece->is_kept ? piece->bytes : 0;
        has_events |= piece->epoch == epoch && piece->magic == VLMT_EVENTS_MAGIC;
    }
    if (!has_events || (more_bytes && bytes + more_bytes > budget_bytes))
        return false;
    FOR_PIECES (piece, list)
        piece->is_kept |= piece->epoch == epoch;
    return true;
}

/* Spreads them evenly over the life of the process. */
static void keep_states(struct pieces *list, uint64_t budget_bytes)
{
    uint64_t bytes = kept_bytes(list), largest_bytes = 1, state_bytes = 0, last_us = 0;
    FOR_PIECES (piece, list) {
        bool goes_on = piece > list->items && piece[-1].epoch == piece->epoch;
        state_bytes = piece->magic == VLMT_STATE_MAGIC ? goes_on * state_bytes + piece->bytes : 0;
        largest_bytes = state_bytes > largest_bytes ? state_bytes : largest_bytes;
    }
    uint64_t count = bytes < budget_bytes ? (budget_bytes - bytes) / largest_bytes : 0;
    uint64_t spacing_us =
        landmarks.epoch_start_us / (count < MAX_STATES ? count + 1 : MAX_STATES) + 1;
    uint32_t last_epoch = 0;
    FOR_PIECES (piece, list) {
        if (piece->magic != VLMT_STATE_MAGIC)
            continue;
        piece->is_kept |= piece->epoch == last_epoch || piece->time_us >= last_us + spacing_us;
        last_us = piece->is_kept ? piece->time_us : last_us;
        last_epoch = piece->is_kept ? piece->epoch : last_epoch;
    }
}

uint64_t pieces_choose(struct pieces *list, struct budget budget)
{
    uint32_t last = landmarks.epoch;
    FOR_PIECES (piece, list)
        piece->is_kept = piece->magic == VLMT_DEFINITIONS_MAGIC || !piece->epoch;
    uint64_t definitions_bytes = 0;
    FOR_PIECES (piece, list)
        definitions_bytes += piece->magic == VLMT_DEFINITIONS_MAGIC ? piece->bytes : 0;
    for (uint32_t epoch = 1; keep_epoch(list, epoch, definitions_bytes + budget.start_up_bytes);)
        epoch++;
    FOR_PIECES (piece, list)
        piece->is_kept |= piece->epoch + 1 >= last;
    for (int landmark = 0; landmark < LANDMARK_COUNT; landmark++)
        if (landmarks.epochs[landmark])
            keep_epoch(list, landmarks.epochs[landmark], budget.landmarks_bytes);
    /* The work that failed may have begun in the epoch before. */
    for (int landmark = 0; landmark < LANDMARK_FIRST_FAILURE; landmark++)
        if (landmarks.epochs[landmark])
            keep_epoch(list, landmarks.epochs[landmark] - 1, budget.landmarks_bytes);
    for (uint32_t epoch = last; epoch && keep_epoch(list, epoch, budget.recent_bytes);)
        epoch--;
    keep_states(list, budget.states_bytes);
    return kept_bytes(list);
}
