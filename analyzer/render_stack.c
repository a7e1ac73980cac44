/* Prints a stack for people: the frames of the model and the engine, without the plumbing. */
#include <string.h>

#include "analyzer/render.h"
#include "common/text.h"

enum {
    WIDTH = 80,
    NAME_COLUMN = 50
};

static bool is_plumbing(const struct place *place)
{
    if (place->is_python)
        return text_matches("_call_impl|_wrapped_call_impl|decorate_context|wrapper|wrapped*|"
                            "_bootstrap*|_run_code|_run_module_as_main",
                            place->function);
    return text_matches("libc.so*|libcudart.so*|libcuda.so*|libpthread*|libffi*|libstdc++*|"
                        "libc10*.so|libtorch*.so|_ctypes.*",
                        text_base_name(place->file)) ||
           text_matches("|_start|libcudart_static_*|__cudart*|cudart::*", place->function);
}

static void print_place(FILE *out, const struct place *place, int indent)
{
    const char *file = text_base_name(place->file);
    const char *name = *place->class_name ? format("%s.%s", place->class_name, place->function)
                       : *place->function ? place->function
                                          : "?";
    const char *where = place->line ? format("%s:%u", file, place->line)
                        : *place->function
                            ? file
                            : format("%s+0x%llx", file, (unsigned long long)place->offset);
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
    while (count < limit && postmortem_next_place(process, &stack, &place)) {
        bool repeats = *place.function && place.function == previous.function &&
                       place.class_name == previous.class_name;
        if (!shows_all && (repeats || is_plumbing(&place)))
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
