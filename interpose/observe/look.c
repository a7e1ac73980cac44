/* Matches frames by their function first, so that few need their file or their class read. */
#include "interpose/observe/look.h"

#include <stdlib.h>

#include "common/base/text.h"
#include "interpose/observe/evaluate.h"
#include "interpose/observe/lookup.h"

enum {
    MAX_READS = 1 << 15,
    MAX_FRAMES = 512,
};

struct walk {
    struct look look;
    struct heap *heap;
    uintptr_t frames[MAX_FRAMES]; /* from the innermost */
    size_t count;
    char function[64], class_name[128], file[1024];
};

static void list_frames(struct walk *walk)
{
    struct heap *heap = walk->heap;
    const struct python_layout *layout = &walk->look.in->layout;
    uintptr_t frame = (uintptr_t)walk->look.frame;
    if (walk->look.thread_state) {
        frame = heap_word(heap, (uintptr_t)walk->look.thread_state, layout->state_frame);
        frame =
            layout->cframe_frame < 0 ? frame : heap_word(heap, frame, (size_t)layout->cframe_frame);
    }
    for (walk->count = 0; frame && walk->count < MAX_FRAMES;
         frame = heap_word(heap, frame, layout->frame_previous))
        walk->frames[walk->count++] = frame;

    size_t left = 0;
    for (const void *at = walk->look.traceback; at; at = POINTER(at, TRACEBACK_NEXT))
        walk->count = ++left < MAX_FRAMES ? left : MAX_FRAMES;
    for (const void *at = walk->look.traceback; at; at = POINTER(at, TRACEBACK_NEXT))
        if (--left < MAX_FRAMES)
            walk->frames[left] = (uintptr_t)frame_of_traceback(walk->look.in, at);
}

static const char *class_name_of(struct walk *walk, uintptr_t frame)
{
    uintptr_t type = heap_word(walk->heap, lookup_variable(walk->heap, frame, "self"), OBJECT_TYPE);
    return heap_c_string(walk->heap, heap_word(walk->heap, type, TYPE_NAME), walk->class_name,
                         sizeof walk->class_name);
}

static void see_frame(struct walk *walk, uintptr_t frame, bool has_raised, json_t *found)
{
    struct heap *heap = walk->heap;
    const struct python_layout *layout = &walk->look.in->layout;
    uintptr_t code = lookup_code(heap, frame);
    heap_string(heap, heap_word(heap, code, layout->code_name), walk->function,
                sizeof walk->function);
    FOR_PLACES (place) {
        if (!(place->uses & walk->look.uses) || (place->is_raise && !has_raised) ||
            !text_matches(place->functions, walk->function))
            continue;
        heap_string(heap, heap_word(heap, code, layout->code_file), walk->file, sizeof walk->file);
        if (place_matches(place, walk->function, place->classes ? class_name_of(walk, frame) : NULL,
                          walk->file))
            evaluate_place(heap, place, frame, walk->look.yields, found);
    }
}

/* After a read that failed, "not there" cannot be believed. */
static json_t *gather(struct walk *walk)
{
    json_t *found = json_object();
    heap_refresh(walk->heap);
    list_frames(walk);
    for (size_t i = 0; i < walk->count; i++)
        see_frame(walk, walk->frames[i], !i && walk->look.traceback, found);
    if (heap_has_failed(walk->heap))
        json_object_clear(found);
    return found;
}

json_t *look_take(struct look look)
{
    struct walk *walk = malloc(sizeof *walk);
    struct heap *heap = walk ? heap_open(look.in, MAX_READS) : NULL;
    json_t *found = NULL, *again = NULL, *value;
    if (heap) {
        walk->look = look;
        walk->heap = heap;
        found = gather(walk);
        again = json_object_size(found) ? gather(walk) : NULL;
    }
    heap_close(heap);
    free(walk);

    const char *key;
    void *next;
    json_object_foreach_safe(found, next, key, value)
    {
        if (!json_equal(value, json_object_get(again, key)))
            json_object_del(found, key);
    }
    json_decref(again);
    return found;
}
