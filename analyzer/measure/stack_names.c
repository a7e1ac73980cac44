/* Names processes, and picks the frames that tell a reader most. */
#include "analyzer/measure/stack_names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/engines/engines.h"

enum {
    KEY_PART_BYTES = 256
};

static long number_at(const char *text)
{
    return *text >= '0' && *text <= '9' ? strtol(text, NULL, 10) : -1;
}

static long rank_in_title(const char *title)
{
    if (engines_list(LIST_RANKLESS, title))
        return -1;
    char before[64] = "";
    for (size_t i = 0; title[i] && i < sizeof before - 1; i++) {
        if (number_at(&title[i]) >= 0 && engines_list(LIST_BEFORE_RANK, before))
            return number_at(&title[i]);
        before[i] = title[i];
    }
    return -1;
}

long process_rank(const struct replay_process *process)
{
    FOR_EACH (variable, process->variables)
        if (!strncmp(*variable, "RANK=", strlen("RANK=")))
            return number_at(*variable + strlen("RANK="));
    return rank_in_title(process->name);
}

const char *process_title(const struct replay_process *process)
{
    long rank = process_rank(process);
    return format("%s (pid %u%s)", *process->name ? process->name : "A process",
                  process->trace->header.pid, rank < 0 ? "" : format(", rank %ld", rank));
}

bool stack_next_frame(const struct replay_process *process, uint32_t *stack,
                      struct named_frame *frame)
{
    const struct catalog *catalog = &process->ledger->catalog;
    while (*stack) {
        const struct stack *node = catalog_stack(catalog, *stack);
        const struct frame *stored = catalog_frame(catalog, node->frame);
        *stack = node->caller;
        if (!node->frame || stored->kind >= VLMT_FRAME_PHASE)
            continue;
        *frame = (struct named_frame){.function = catalog_string(catalog, stored->function),
                                      .class_name = catalog_string(catalog, stored->class_name),
                                      .file = catalog_string(catalog, stored->file),
                                      .line = stored->line,
                                      .offset = stored->offset,
                                      .is_python = stored->kind == VLMT_FRAME_PYTHON};
        return true;
    }
    return false;
}

bool frame_is_plumbing(const struct named_frame *frame)
{
    if (frame->is_python && text_matches("*/torch/_ops.py|*/torch/utils/_device.py", frame->file))
        return true;
    if (frame->is_python)
        return text_matches("_call_impl|_wrapped_call_impl|decorate_context|wrapper|wrapped*|"
                            "_bootstrap*|_run_code|_run_module_as_main",
                            frame->function);
    if (text_matches("torch::autograd::generated::*::apply*", frame->function))
        return false;
    return text_matches("libc.so*|libcudart.so*|libcuda.so*|libpthread*|libffi*|libstdc++*|"
                        "libc10*.so|libtorch*.so|_ctypes.*",
                        text_base_name(frame->file)) ||
           text_matches("|_start|libcudart_static_*|__cudart*|cudart::*", frame->function);
}

bool frame_is_helper(const struct named_frame *frame)
{
    char key[2 * KEY_PART_BYTES + 2];
    const char *file = text_within_environment(frame->file);
    file += less_by(strlen(file), KEY_PART_BYTES);
    snprintf(key, sizeof key, "%s:%.*s", file, KEY_PART_BYTES, frame->function);
    return engines_list(LIST_HELPER_FRAMES, key);
}

const char *frame_name(const struct named_frame *frame)
{
    if (*frame->class_name)
        return format("%s.%s", frame->class_name, frame->function);
    return *frame->function ? frame->function : "?";
}

const char *frame_where(const struct named_frame *frame)
{
    const char *file = text_base_name(frame->file);
    if (frame->line)
        return format("%s:%u", file, frame->line);
    const char *tag = strstr(file, ".cpython-"); /* which is longer than most functions' names */
    if (tag && *frame->function)
        return format("%.*s", (int)(tag - file), file);
    return *frame->function ? file : format("%s+0x%llx", file, (unsigned long long)frame->offset);
}

frame_list stack_telling_frames(const struct replay_process *process, uint32_t stack)
{
    frame_list all = {0}, telling = {0};
    struct named_frame frame, previous = {.function = "", .class_name = ""};
    while (stack_next_frame(process, &stack, &frame)) {
        *LIST_ADD(all) = frame;
        bool repeats = *frame.function && frame.function == previous.function &&
                       frame.class_name == previous.class_name;
        if (!repeats && !frame_is_plumbing(&frame))
            *LIST_ADD(telling) = previous = frame;
    }
    return telling.count ? telling : all;
}

static struct named_frame as_library_code(struct named_frame frame)
{
    frame.function = "library code";
    frame.class_name = "";
    return frame;
}

frame_list stack_model_frames(const struct replay_process *process, uint32_t stack, size_t limit)
{
    frame_list telling = stack_telling_frames(process, stack), own = {0};
    const struct named_frame *helper = NULL;
    bool has_telling = false;
    for (size_t i = 0; i < telling.count && own.count < limit; i++) {
        const struct named_frame *frame = &telling.items[i];
        if (frame_is_helper(frame)) {
            helper = helper ? helper : frame;
        } else {
            *LIST_ADD(own) = *frame;
            has_telling |= !frame_is_plumbing(frame);
        }
    }
    if (helper && !has_telling) {
        own.count = 0;
        *LIST_ADD(own) = as_library_code(*helper);
    }
    return own;
}

bool stack_mentions(const struct replay_process *process, uint32_t stack, const char *patterns,
                    size_t depth)
{
    for (struct named_frame frame; depth && stack_next_frame(process, &stack, &frame);) {
        if (frame_is_plumbing(&frame))
            continue;
        if (text_matches(patterns, frame.function) || text_matches(patterns, frame.class_name))
            return true;
        depth--;
    }
    return false;
}

/* The innermost frame outside the `skipped` files and the helpers, or else the innermost. */
static struct named_frame frame_outside(const struct replay_process *process, uint32_t stack,
                                        const char *skipped, bool wants_python)
{
    struct named_frame found = {0}, comprehension = {0};
    bool is_found_helper = false;
    for (struct named_frame frame; stack_next_frame(process, &stack, &frame);) {
        if (frame_is_plumbing(&frame))
            continue;
        bool is_helper = frame_is_helper(&frame);
        /* A comprehension has the line, and its caller the name. */
        if (frame.file == comprehension.file)
            frame.line = comprehension.line;
        comprehension = is_helper && *frame.function == '<' ? frame : (struct named_frame){0};
        if (!text_matches(skipped, frame.file) && !is_helper && (frame.is_python || !wants_python))
            return frame;
        if (!found.file || (is_found_helper && !is_helper)) {
            found = frame;
            is_found_helper = is_helper;
        }
    }
    return is_found_helper ? as_library_code(found) : found;
}

static const char nameless[] = "a place with no name", frameworks[] = "*/torch/*";

static const char *title_of(struct named_frame frame)
{
    return frame.file ? format("%s (%s)", frame_name(&frame), frame_where(&frame)) : nameless;
}

const char *stack_inner_name(const struct replay_process *process, uint32_t stack)
{
    struct named_frame frame = frame_outside(process, stack, frameworks, false);
    return frame.file ? format("%s (%s)", frame_name(&frame), text_base_name(frame.file))
                      : nameless;
}

const char *stack_inner_title(const struct replay_process *process, uint32_t stack)
{
    return title_of(frame_outside(process, stack, frameworks, false));
}

const char *stack_outer_title(const struct replay_process *process, uint32_t stack)
{
    return title_of(frame_outside(process, stack, "*-packages/*|*/lib/python3*|<frozen *",
                                  *process->python != '\0'));
}
