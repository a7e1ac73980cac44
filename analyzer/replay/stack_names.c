/* Names processes, and picks the frames that tell a reader most. */
#include "analyzer/replay/stack_names.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

static long number_after(const char *text, const char *prefix)
{
    const char *found = strstr(text, prefix);
    const char *digits = found ? found + strlen(prefix) : "";
    return *digits >= '0' && *digits <= '9' ? strtol(digits, NULL, 10) : -1;
}

long process_rank(const struct replay_process *process)
{
    FOR_EACH (variable, process->variables)
        if (!strncmp(*variable, "RANK=", strlen("RANK=")))
            return number_after(*variable, "RANK=");
    /* With pipeline or data parallelism too, the tensor-parallel rank is not the rank. */
    bool is_plain = !strstr(process->name, "_PP") && !strstr(process->name, "_DP");
    return is_plain ? number_after(process->name, "_TP") : -1;
}

const char *process_title(const struct replay_process *process)
{
    long rank = process_rank(process);
    return format("%s (pid %u%s)", *process->name ? process->name : "A process",
                  process->trace->header.pid, rank < 0 ? "" : format(", rank %ld", rank));
}

bool stack_next_place(const struct replay_process *process, uint32_t *stack, struct place *place)
{
    const struct catalog *catalog = &process->ledger->catalog;
    while (*stack) {
        const struct stack *node = catalog_stack(catalog, *stack);
        const struct frame *frame = catalog_frame(catalog, node->frame);
        *stack = node->caller;
        if (!node->frame || frame->kind == VLMT_FRAME_PHASE)
            continue;
        *place = (struct place){.function = catalog_string(catalog, frame->function),
                                .class_name = catalog_string(catalog, frame->class_name),
                                .file = catalog_string(catalog, frame->file),
                                .line = frame->line,
                                .offset = frame->offset,
                                .is_python = frame->kind == VLMT_FRAME_PYTHON};
        return true;
    }
    return false;
}

bool place_is_plumbing(const struct place *place)
{
    if (place->is_python && text_matches("*/torch/_ops.py|*/torch/utils/_device.py", place->file))
        return true;
    if (place->is_python)
        return text_matches("_call_impl|_wrapped_call_impl|decorate_context|wrapper|wrapped*|"
                            "_bootstrap*|_run_code|_run_module_as_main",
                            place->function);
    return text_matches("libc.so*|libcudart.so*|libcuda.so*|libpthread*|libffi*|libstdc++*|"
                        "libc10*.so|libtorch*.so|_ctypes.*",
                        text_base_name(place->file)) ||
           text_matches("|_start|libcudart_static_*|__cudart*|cudart::*", place->function);
}

const char *place_name(const struct place *place)
{
    if (*place->class_name)
        return format("%s.%s", place->class_name, place->function);
    return *place->function ? place->function : "?";
}

const char *place_where(const struct place *place)
{
    const char *file = text_base_name(place->file);
    if (place->line)
        return format("%s:%u", file, place->line);
    return *place->function ? file : format("%s+0x%llx", file, (unsigned long long)place->offset);
}

place_list stack_telling_places(const struct replay_process *process, uint32_t stack)
{
    place_list all = {0}, telling = {0};
    struct place place, previous = {.function = "", .class_name = ""};
    while (stack_next_place(process, &stack, &place)) {
        *LIST_ADD(all) = place;
        bool repeats = *place.function && place.function == previous.function &&
                       place.class_name == previous.class_name;
        if (!repeats && !place_is_plumbing(&place))
            *LIST_ADD(telling) = previous = place;
    }
    return telling.count ? telling : all;
}

bool stack_mentions(const struct replay_process *process, uint32_t stack, const char *patterns,
                    size_t depth)
{
    for (struct place place; depth && stack_next_place(process, &stack, &place);) {
        if (place_is_plumbing(&place))
            continue;
        if (text_matches(patterns, place.function) || text_matches(patterns, place.class_name))
            return true;
        depth--;
    }
    return false;
}

bool stack_has_file(const struct replay_process *process, uint32_t stack, const char *patterns)
{
    for (struct place place; stack_next_place(process, &stack, &place);)
        if (text_matches(patterns, place.file))
            return true;
    return false;
}

/* The innermost frame outside the `skipped` files, or else the innermost. */
static struct place place_outside(const struct replay_process *process, uint32_t stack,
                                  const char *skipped, bool wants_python)
{
    struct place found = {0};
    for (struct place place; stack_next_place(process, &stack, &place);) {
        if (place_is_plumbing(&place))
            continue;
        if (!text_matches(skipped, place.file) && (place.is_python || !wants_python))
            return place;
        found = found.file ? found : place;
    }
    return found;
}

static const char nameless[] = "a place with no name", frameworks[] = "*/torch/*|*/libggml*";

static const char *title_of(struct place place)
{
    return place.file ? format("%s (%s)", place_name(&place), place_where(&place)) : nameless;
}

const char *stack_inner_name(const struct replay_process *process, uint32_t stack)
{
    struct place place = place_outside(process, stack, frameworks, false);
    return place.file ? format("%s (%s)", place_name(&place), text_base_name(place.file))
                      : nameless;
}

const char *stack_inner_title(const struct replay_process *process, uint32_t stack)
{
    return title_of(place_outside(process, stack, frameworks, false));
}

const char *stack_outer_title(const struct replay_process *process, uint32_t stack)
{
    return title_of(place_outside(process, stack, "*-packages/*|*/lib/python3*|<frozen *",
                                  *process->python != '\0'));
}
