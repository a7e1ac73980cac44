/* Linked into the analyzer, it puts the causes in the order that CAUSE_SEED chooses; 0 reverses. */
#include <stdlib.h>

#include "analyzer/diagnose/rank.h"

__attribute__((constructor)) static void shuffle(void)
{
    const char *text = getenv("CAUSE_SEED");
    if (!text)
        abort();
    unsigned seed = (unsigned)strtoul(text, NULL, 10), state = seed;
    for (size_t i = rank_cause_count - 1; i >= (seed ? 1 : rank_cause_count / 2); i--) {
        size_t other = seed ? (size_t)rand_r(&state) % (i + 1) : rank_cause_count - 1 - i;
        struct cause moved = rank_causes[i];
        rank_causes[i] = rank_causes[other];
        rank_causes[other] = moved;
    }
}
