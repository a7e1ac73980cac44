/* Phase rules: what one frame says about an allocation, and what a stack of frames says.
 * docs/label-your-program.md has the language. A rule set is not changed by matching. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/format/phase.h"

enum verb {
    VERB_PHASE,
    VERB_OWNER,
    VERB_PART,
    VERB_STAGE,
    VERB_ROLE,
    VERB_COUNT
};
enum subject {
    SUBJECT_FUNCTION,
    SUBJECT_CLASS,
    SUBJECT_FILE,
    SUBJECT_TENSOR, /* not of a frame: a name in a checkpoint, or a layer's in its model */
    SUBJECT_MODEL,  /* the architecture of such a layer's model */
    SUBJECT_COUNT
};
enum part {
    PART_NONE,
    PART_VISION,
    PART_LLM,
    PART_AUDIO,
    PART_COUNT
};

/* What a frame is in its program. X(enumerator, name in rules) */
#define FRAME_ROLES(X)                                                                   \
    X(FRAME_PLAIN, "none")                                                               \
    X(FRAME_MODEL, "model") /* the outermost of these is a pass */                       \
    X(FRAME_LAYER, "layer")                                                              \
    X(FRAME_ATTENTION, "attention")                                                      \
    X(FRAME_PROJECTION, "projection") /* or another module that has none inside it */    \
    X(FRAME_LOGITS, "logits")                                                            \
    X(FRAME_SORTING, "sorting") /* of logits, by a sampler */                            \
    X(FRAME_LOSS, "loss")                                                                \
    X(FRAME_LOADER, "loader")           /* a class method that loads one model */        \
    X(FRAME_CHECKPOINT, "checkpoint")   /* reads a file of tensors */                    \
    X(FRAME_COPY, "copy")               /* of a parameter */                             \
    X(FRAME_RESERVATION, "reservation") /* takes room for a whole model, and frees it */ \
    X(FRAME_CONVERSION, "conversion")   /* quantises or repacks weights */               \
    X(FRAME_TRAINING, "training")                                                        \
    X(FRAME_VALIDATION, "validation")                                                    \
    X(FRAME_GENERATION, "generation")                                                    \
    X(FRAME_RECOMPUTATION, "recomputation") /* of a forward pass, within a backward one */

#define FRAME_ROLE_ENUMERATOR(enumerator, name) enumerator,
enum frame_role {
    FRAME_ROLES(FRAME_ROLE_ENUMERATOR) FRAME_ROLE_COUNT
};

/* For each verb, 1 + the value that a rule gave, or 0. */
struct verdict {
    uint8_t said[VERB_COUNT];
};

static inline uint8_t verdict_value(struct verdict verdict, enum verb verb)
{
    return verdict.said[verb] ? verdict.said[verb] - 1 : 0;
}

/* The phase of a part's weights. */
enum phase part_weights(enum part part);

struct rules;
enum {
    RULES_ERROR_SIZE = 512
};

/* Why the built-in rules could not be read, with a line of the file that the build joined; or NULL.
 */
const char *rules_mistake(void);

/* Returns the built-in rules, or NULL after such a mistake or without memory. */
struct rules *rules_new(void);
void rules_free(struct rules *rules);

/* The built-in rules as they are written. */
const char *rules_built_in_text(void);

/* Adds the rules in `text`, which then take precedence. On a mistake adds none, describes it in
 * `error` as "ORIGIN:LINE: ..." and returns false. */
bool rules_add(struct rules *rules, const char *origin, const char *text, size_t size,
               char error[RULES_ERROR_SIZE]);

/* Adds a file's rules likewise. Returns its text, to be freed, or NULL after a mistake. */
char *rules_add_file(struct rules *rules, const char *path, char error[RULES_ERROR_SIZE]);

/* Matches one frame. A native function comes demangled, without arguments. A subject may be NULL.
 */
struct verdict rules_match(const struct rules *rules, const char *const subjects[SUBJECT_COUNT]);

/* The words of the language, as in "phase kv_cache". */
const char *rules_verb_name(enum verb verb);
const char *rules_value_name(enum verb verb, unsigned value);

/* The verdict on a stack, from that on its callers and that on its innermost frame. */
struct verdict verdict_nest(struct verdict outer, struct verdict inner);
struct label verdict_label(struct verdict verdict);
