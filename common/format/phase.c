/* The names of phases and stages. */
#include "common/format/phase.h"

#include <stdio.h>
#include <string.h>

#define NAME(enumerator, name, title) name,
#define TITLE(enumerator, name, title) title,
const char *const phase_names[] = {PHASES(NAME)}, *const phase_titles[] = {PHASES(TITLE)};
const char *const stage_names[] = {STAGES(NAME)}, *const stage_titles[] = {STAGES(TITLE)};

int name_index(const char *const *names, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (!strcmp(names[i], name))
            return i;
    return -1;
}

const char *phase_phrase(enum phase phase, char out[32])
{
    if (phase == PHASE_UNKNOWN)
        return "";
    const char *title = phase_titles[phase];
    bool is_acronym = title[1] <= 'Z';
    snprintf(out, 32, " of %c%s", is_acronym ? title[0] : title[0] - 'A' + 'a', title + 1);
    return out;
}
