/* Prints a stack for people: the frames of the model and the engine, without the plumbing. */
#include <string.h>

#include "analyzer/paragraph.h"
#include "analyzer/render.h"
#include "common/text.h"

enum {
    NAME_COLUMN = 50
};

static void print_place(FILE *out, const struct place *place, int indent)
{
    const char *name = place_name(place), *where = place_where(place);
    int column = NAME_COLUMN;
    if (column + 1 + (int)strlen(where) > WIDTH)
        column = WIDTH - 1 - (int)strlen(where);
    fprintf(out, "%*s%-*s %s\n", indent, "", column > indent ? column - indent : 0, name, where);
}

/* Returns how many it printed. */
static size_t print_places(FILE *out, const struct replay_process *process, uint32_t stack,
                           int indent, size_t limit, bool shows_all)
{
    size_t count = 0;
    struct place place, previous = {.function = "", .class_name = ""};
    while (count < limit && stack_next_place(process, &stack, &place)) {
        bool repeats = *place.function && place.function == previous.function &&
                       place.class_name == previous.class_name;
        if (!shows_all && (repeats || place_is_plumbing(&place)))
            continue;
        print_place(out, &place, indent);
        previous = place;
        count++;
    }
    return count;
}

void render_stack(FILE *out, const struct replay_process *process, uint32_t stack, int indent,
                  size_t limit)
{
    if (!print_places(out, process, stack, indent, limit, false) &&
        !print_places(out, process, stack, indent, limit, true))
        fprintf(out, "%*s(no stack)\n", indent, "");
}
