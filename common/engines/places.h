/* Where to look in each engine's objects, as read from the files places.conf. README.md has their
 * language. It never changes, and any thread may read it. */
#pragma once

#include "common/engines/engine_file.h"
#include "common/engines/facts.h"

/* What a pass was given. X(enumerator, name in the data) */
#define INPUT_PARTS(X)                                                               \
    X(PART_IS_ENCODING, "is-encoding") /* 1: the frame runs an encoder */            \
    X(PART_MEDIA, "media")             /* "image", "video" or "audio" */             \
    X(PART_MEDIA_ITEMS, "media-items")                                               \
    X(PART_MEDIA_TOKENS, "media-tokens")                                             \
    X(PART_MEDIA_SHAPE, "media-shape") /* of the tensor of pixels */                 \
    X(PART_MEDIA_REQUESTS, "media-requests")                                         \
    X(PART_GRIDS, "grids")             /* for each item, its patches as [t, h, w] */ \
    X(PART_GRID_SIDE, "grid-side")     /* of a patch, in pixels */                   \
    X(PART_GRID_FRAMES, "grid-frames") /* of a patch */                              \
    X(PART_GRID_MERGE, "grid-merge")   /* the side of a token, in patches */         \
    X(PART_TEXT_ITEMS, "text-items")                                                 \
    X(PART_TEXT_TOKENS, "text-tokens")                                               \
    X(PART_TEXT_REQUESTS, "text-requests")

enum input_part {
    INPUT_PARTS(FACT_ENUMERATOR) INPUT_PART_COUNT
};
extern const char *const input_part_names[];

/* What a line gives. The first four are also the keys of their facts in a trace. */
#define YIELDS(X)               \
    X(YIELD_SETTING, "setting") \
    X(YIELD_DERIVED, "derived") \
    X(YIELD_GIVEN, "given")     \
    X(YIELD_FACT, "fact")       \
    X(YIELD_INPUT, "input")     \
    X(YIELD_REFUSAL, "refusal") \
    X(YIELD_LAYER, "layer")     \
    X(YIELD_NAME, "let")

enum yield {
    YIELDS(FACT_ENUMERATOR) YIELD_COUNT
};
extern const char *const yield_names[];

/* An operand is a number, a "word", a path, or a function of a path. */
struct expression {
    const char *left, *right; /* the right may be NULL */
    char sign;                /* between them: * / or > */
};

struct place_line {
    struct place_line *next;
    enum yield yield;
    const char *name;
    const struct engine_setting *setting; /* if it yields one */
    struct expression value, condition;   /* the condition's left may be NULL */
    bool is_unless;
};

enum place_use {
    PLACE_HAS_SETTINGS = 1, /* or facts */
    PLACE_HAS_INPUT = 2,
    PLACE_HAS_ENCODER = 4,
    PLACE_HAS_REFUSAL = 8,
    PLACE_HAS_READINESS = 16,
    PLACE_HAS_LAYER = 32, /* it names the layer whose weights are being made, or its model */
};

struct place {
    struct place *next;
    const struct engine *engine;
    const char *functions, *classes, *files; /* patterns; the classes may be NULL */
    bool is_raise;                           /* only the frame that raised an exception */
    unsigned uses;
    struct place_line *lines;
};

const struct place *places_first(void);

#define FOR_PLACES(each) for (const struct place *each = places_first(); each; each = each->next)

/* `class_name` may be NULL. */
bool place_matches(const struct place *place, const char *function, const char *class_name,
                   const char *file);

/* The uses of all that a running frame matches. */
unsigned places_uses(const char *function, const char *class_name, const char *file);

/* The first mistake in the built-in data, or NULL. */
const char *places_mistake(void);

/* Parses files that each begin with "file PATH", in place. Describes the first mistake, or "". */
struct place *places_parse(char *text, char error[ENGINE_ERROR_SIZE]);
