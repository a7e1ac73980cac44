/* Keeps running sums, with each need filed under the index at which it is freed. */
#include "analyzer/diagnose/forecast/what_if.h"

#include <math.h>
#include <stdlib.h>

enum {
    /* Without autograd, a tensor in a layer is gone about this many allocations later. */
    UNSAVED_LIFE = 4
};

static uint64_t edited_bytes(const struct need *need, const struct edit *edit)
{
    double share = 1 - edit->kind_cuts[need->kind];
    if ((need->is_bulk && edit->stops_saving) || (need->is_possible && edit->growth <= 0))
        return 0;
    if (need_follows_input(need)) {
        double item = 1 - edit->item_cut, batch = 1 - edit->batch_cut;
        if (need->may_follow) /* not knowing, it is taken to shrink only with the batch */
            share *= fmax(edit->growth * item * batch, batch);
        else
            share *= batch * (need->kind == NEED_MATRIX ? item * item : item);
    }
    return (uint64_t)fmin((double)need->bytes * share, (double)RECORD_MAX_BYTES);
}

struct peak what_if(need_list needs, const struct edit *edit)
{
    /* Two chains of indices, each plus one: who dies at an index, and who dies with a need. */
    uint32_t *first_dead = need(calloc(2 * needs.count + 1, sizeof *first_dead));
    uint32_t *next_dead = first_dead + needs.count;
    struct peak peak = {0}, now = {0};
    for (uint32_t i = 0; i < needs.count; i++) {
        for (uint32_t dead = first_dead[i]; dead; dead = next_dead[dead - 1]) {
            const struct need *freed = &needs.items[dead - 1];
            uint64_t bytes = edited_bytes(freed, edit);
            now.bytes -= bytes;
            now.kind_bytes[freed->kind] -= bytes;
            now.phase_bytes[freed->phase] -= need_follows_input(freed) ? bytes : 0;
        }
        const struct need *made = &needs.items[i];
        uint64_t bytes = edited_bytes(made, edit);
        keep_larger(&peak.bytes, now.bytes += bytes);
        keep_larger(&peak.kind_bytes[made->kind], now.kind_bytes[made->kind] += bytes);
        if (need_follows_input(made)) {
            keep_larger(&peak.phase_bytes[made->phase], now.phase_bytes[made->phase] += bytes);
            keep_larger(&peak.largest_bytes, bytes);
        }

        uint64_t death = larger(made->death, i + 1);
        if (made->is_saved && edit->stops_saving)
            death = smaller(death, i + UNSAVED_LIFE);
        if (death < needs.count) {
            next_dead[i] = first_dead[death];
            first_dead[death] = i + 1;
        }
    }
    free(first_dead);
    return peak;
}
