/* What a pass was given. A figure that is not known is 0. */
#pragma once

#include "analyzer/measure/rounds.h"

#define INPUT_KINDS(X)       \
    X(INPUT_UNKNOWN, "item") \
    X(INPUT_IMAGE, "image")  \
    X(INPUT_VIDEO, "video")  \
    X(INPUT_AUDIO, "audio")  \
    X(INPUT_TEXT, "text")

#define INPUT_ENUMERATOR(enumerator, name) enumerator,
enum input_kind {
    INPUT_KINDS(INPUT_ENUMERATOR)
};
extern const char *const input_kind_names[];

struct pass_input {
    enum input_kind kind;
    uint64_t items;
    uint64_t patches, tokens, frames; /* over all the items */
    uint64_t width, height;           /* of an item, or of the largest, or of a tile */
    uint64_t tiles;                   /* if the images were cut into more than one each */
    bool is_mixed;                    /* the items differ in size */
    bool is_observed;                 /* in the engine's own objects */
    text_list request_ids;
};

/* From the shapes of its arguments. Of several inputs, it is the one that `phase` works on. */
struct pass_input pass_input_of(const struct round *round, const struct catalog *catalog,
                                enum phase phase);

/* Whether `phase` can be at work on such an input. */
bool pass_input_suits(enum input_kind kind, enum phase phase);

/* The activations of the part that failed, if the innermost module with a well-known argument has
 * only one kind of them; or else PHASE_UNKNOWN. `*owner` becomes that module's class. */
enum phase pass_input_part(const struct round *round, const struct catalog *catalog,
                           uint32_t *owner);

/* Whether the pass has an argument of such a name. */
bool pass_input_has(const struct round *round, const struct catalog *catalog, const char *names);
