/* A look takes system calls, and repacking one layer of experts makes thousands of tensors. So it
 * looks again only when the innermost place that may name a layer has other arguments. */
#include "interpose/observe/layer.h"

#include "common/base/hash.h"
#include "common/base/text.h"
#include "interpose/base/thread.h"
#include "interpose/observe/look.h"
#include "interpose/stacks/python/python.h"
#include "interpose/stacks/python/variables.h"

/* Its file is left for the look to check. */
static bool may_name_layer(const struct interpreter *in, const void *frame)
{
    const char *function = ascii_of(in, POINTER(code_of(in, frame), in->layout.code_name));
    const char *class_name;
    FOR_PLACES (place)
        if (place->uses & PLACE_HAS_LAYER && text_matches(place->functions, function) &&
            (!place->classes ||
             (variables_owner(in, frame, &class_name) && text_matches(place->classes, class_name))))
            return true;
    return false;
}

static uint32_t hash_arguments(const struct interpreter *in, const void *frame)
{
    uint64_t hash = hash_mix(0, (uintptr_t)code_of(in, frame));
    struct variable argument;
    for (int index = 0; variables_argument(in, frame, index, &argument); index++)
        hash = hash_mix(hash, (uintptr_t)argument.object);
    return (uint32_t)(hash >> 32) | 1;
}

static enum part look_for_part(const struct interpreter *in, const void *frame)
{
    json_t *found =
        look_take((struct look){in, frame, .uses = PLACE_HAS_LAYER, .yields = 1 << YIELD_LAYER});
    const char *subjects[SUBJECT_COUNT] = {
        [SUBJECT_TENSOR] = json_string_value(json_object_get(found, "layer=layer-name")),
        [SUBJECT_MODEL] = json_string_value(json_object_get(found, "layer=layer-model")),
    };
    enum part part = subjects[SUBJECT_TENSOR]
                         ? verdict_value(rules_match(python_rules(), subjects), VERB_PART)
                         : PART_NONE;
    json_decref(found);
    return part;
}

enum part layer_part(void)
{
    const struct python_frame *frame = python_top_frame();
    const struct interpreter *in = frame ? python_interpreter() : NULL;
    while (frame && !may_name_layer(in, frame))
        frame = python_caller(frame);
    if (!frame)
        return PART_NONE;
    uint32_t layer = hash_arguments(in, frame);
    if (layer != thread.layer)
        thread.layer_part = look_for_part(in, frame);
    thread.layer = layer;
    return thread.layer_part;
}
