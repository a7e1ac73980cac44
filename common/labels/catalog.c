/* Keeps a trace's strings, frames and stacks, and labels each stack as it is defined. */
#include "common/labels/catalog.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/demangle.h"
#include "common/base/text.h"

enum {
    ALLOCATOR_DEPTH = 8
};

/* Returns `items` with room for index `id`, new ones zeroed, or NULL leaving it as it was. */
static void *with_room(void *items, size_t *count, size_t item_size, uint64_t id)
{
    if (id < *count)
        return items;
    size_t wanted = id + id / 2 + 64;
    char *grown = realloc(items, wanted * item_size);
    if (grown) {
        memset(grown + *count * item_size, 0, (wanted - *count) * item_size);
        *count = wanted;
    }
    return grown;
}

static enum catalog_result define_string(struct catalog *catalog, const struct record *record)
{
    uint64_t id = record->string.id;
    char **strings = with_room(catalog->strings, &catalog->string_count, sizeof *strings, id);
    if (!strings)
        return CATALOG_NO_MEMORY;
    catalog->strings = strings;
    if (!strings[id])
        strings[id] = text_clean(record->text, record->text_bytes);
    return strings[id] ? CATALOG_OK : CATALOG_NO_MEMORY;
}

/* Returns false without memory. */
static bool demangle_string(struct catalog *catalog, uint32_t id)
{
    errno = 0;
    char *name = demangle_function(catalog_string(catalog, id));
    if (name) {
        free(catalog->strings[id]);
        catalog->strings[id] = name;
    }
    return name || errno != ENOMEM;
}

static struct verdict judge(const struct catalog *catalog, const struct frame *frame)
{
    const char *subjects[SUBJECT_COUNT] = {
        [SUBJECT_FUNCTION] = catalog_string(catalog, frame->function),
        [SUBJECT_CLASS] = catalog_string(catalog, frame->class_name),
        [SUBJECT_FILE] = catalog_string(catalog, frame->file),
    };
    if (frame->kind == VLMT_FRAME_AUTOGRAD)
        return (struct verdict){0};
    if (frame->kind != VLMT_FRAME_PHASE)
        return rules_match(catalog->rules, subjects);
    int phase = name_index(phase_names, PHASE_COUNT, subjects[SUBJECT_FUNCTION]);
    return (struct verdict){.said[VERB_OWNER] = (uint8_t)(1 + phase)};
}

static enum catalog_result define_frame(struct catalog *catalog, const struct record *record)
{
    uint64_t id = record->frame.id;
    struct frame *frames = with_room(catalog->frames, &catalog->frame_count, sizeof *frames, id);
    if (!frames)
        return CATALOG_NO_MEMORY;
    catalog->frames = frames;
    frames[id] = (struct frame){
        .kind = (uint32_t)record->frame.kind,
        .function = (uint32_t)record->frame.function,
        .file = (uint32_t)record->frame.file,
        .class_name = (uint32_t)record->frame.class_name,
        .line = (uint32_t)record->frame.line,
        .offset = record->frame.offset,
    };
    if (frames[id].kind == VLMT_FRAME_NATIVE && !demangle_string(catalog, frames[id].function))
        return CATALOG_NO_MEMORY;
    frames[id].verdict = judge(catalog, &frames[id]);
    frames[id].is_allocators =
        text_matches("*/libc10_cuda.so", catalog_string(catalog, frames[id].file));
    return CATALOG_OK;
}

static enum catalog_result define_stack(struct catalog *catalog, const struct record *record)
{
    uint64_t id = record->stack.id;
    uint32_t depth = catalog_stack(catalog, record->stack.caller)->depth + 1;
    if (catalog_stack(catalog, id)->depth) /* a chunk of definitions may repeat it */
        return CATALOG_OK;
    if (record->stack.caller >= id || depth > VLMT_MAX_STACK_DEPTH)
        return CATALOG_INVALID;
    struct stack *stacks = with_room(catalog->stacks, &catalog->stack_count, sizeof *stacks, id);
    if (!stacks)
        return CATALOG_NO_MEMORY;
    catalog->stacks = stacks;
    stacks[id] = (struct stack){
        .caller = (uint32_t)record->stack.caller,
        .frame = (uint32_t)record->stack.frame,
        .depth = (uint16_t)depth,
        .verdict = verdict_nest(stacks[record->stack.caller].verdict,
                                catalog_frame(catalog, record->stack.frame)->verdict),
    };
    stacks[id].label = verdict_label(stacks[id].verdict);
    unsigned above = stacks[record->stack.caller].allocator_depth;
    stacks[id].allocator_depth = catalog_frame(catalog, record->stack.frame)->is_allocators ? 1
                                 : above && above < ALLOCATOR_DEPTH ? (uint8_t)(above + 1)
                                                                    : 0;
    uint64_t code = id << 16 | (uint64_t)stacks[id].label.stage << 8 | stacks[id].label.phase;
    catalog->labels_sum += code * code * code;
    return CATALOG_OK;
}

enum catalog_result catalog_define(struct catalog *catalog, const struct record *record)
{
    uint64_t id = record->field[0];
    if (!id || id >= VLMT_MAX_ID)
        return CATALOG_INVALID;
    if (record->type == VLMT_STRING)
        return define_string(catalog, record);
    return (record->type == VLMT_FRAME ? define_frame : define_stack)(catalog, record);
}

void catalog_clear(struct catalog *catalog)
{
    for (size_t id = 0; id < catalog->string_count; id++)
        free(catalog->strings[id]);
    free(catalog->strings);
    free(catalog->frames);
    free(catalog->stacks);
    *catalog = (struct catalog){.rules = catalog->rules};
}

const char *catalog_string(const struct catalog *catalog, uint64_t id)
{
    return id < catalog->string_count && catalog->strings[id] ? catalog->strings[id] : "";
}

const struct frame *catalog_frame(const struct catalog *catalog, uint64_t id)
{
    static const struct frame none;
    return id < catalog->frame_count ? &catalog->frames[id] : &none;
}

const struct stack *catalog_stack(const struct catalog *catalog, uint64_t id)
{
    static const struct stack none;
    return id < catalog->stack_count ? &catalog->stacks[id] : &none;
}
