/* Finds the nearest name by edit distance. */
#include "analyzer/cli/suggest.h"

#include <ctype.h>
#include <string.h>

#include "analyzer/base/amounts.h"

enum {
    MAX_WORD_BYTES = 32
};

/* Counts insertions, deletions, changes and swaps of neighbours. */
static size_t distance(const char *typed, const char *name)
{
    size_t rows = strnlen(typed, MAX_WORD_BYTES), columns = strnlen(name, MAX_WORD_BYTES);
    size_t costs[MAX_WORD_BYTES + 1][MAX_WORD_BYTES + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t *cost = &costs[i][j];
            *cost = i + j;
            if (i && j)
                *cost = smaller(costs[i - 1][j - 1] +
                                    (tolower((unsigned char)typed[i - 1]) != name[j - 1]),
                                smaller(costs[i - 1][j], costs[i][j - 1]) + 1);
            if (i > 1 && j > 1 && typed[i - 1] == name[j - 2] && typed[i - 2] == name[j - 1])
                *cost = smaller(*cost, costs[i - 2][j - 2] + 1);
        }
    }
    return costs[rows][columns];
}

const char *suggest_name(const char *word, text_list names)
{
    const char *nearest = NULL;
    size_t length = strlen(word), least = length < 5 ? 2 : 3;
    FOR_EACH (name, names) {
        bool is_part = length > 2 && !strncmp(word, *name, smaller(length, strlen(*name)));
        size_t cost = is_part ? 1 : distance(word, *name);
        if (cost < least) {
            least = cost;
            nearest = *name;
        }
    }
    return nearest;
}
