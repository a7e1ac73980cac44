/* Reads the calling thread's own Python frames, without the GIL.
 *
 * That is safe because those frames are suspended in the call that reached the hook: they, their
 * code objects and their `self` cannot go away until it returns. Nothing is kept but copies. */
#pragma once

#include "common/labels/rules.h"
#include "interpose/base/loader.h"

struct python_frame;
struct interpreter;

/* `rules` must stay. */
void python_set_up(bool is_allowed, const struct rules *rules);

/* Looks for an interpreter, unless one is known or nothing was loaded since the last look. Call
 * with none of our locks held. */
void python_discover(uint64_t loads);

/* Describes the interpreter that the program is linked with, if it is a known one, at any time. */
bool python_describe_linked(struct interpreter *out);

/* The innermost frame, or NULL if the thread has none or the interpreter is not understood. */
const struct python_frame *python_top_frame(void);

/* Quicker, but it may be one that is still being set up. Such a frame is only fit to be hashed. */
const struct python_frame *python_last_frame(void);

/* The rest is valid if there is a frame. */
const struct interpreter *python_interpreter(void);
const struct python_frame *python_caller(const struct python_frame *frame);
const struct rules *python_rules(void);
bool python_is_named(const struct python_frame *frame, const char *function);

/* The interpreter's own code. */
struct span python_span(void);

uint64_t python_fingerprint(const struct python_frame *top, uint64_t seed);

/* The frame by which a stack enters a model, to run it or to load it. */
struct stack_entry {
    uint32_t site; /* stands for the frame's class and its callers; 0 if there is no such frame */
    uint16_t depth : 14; /* how many frames lie inside it */
    uint16_t is_load : 1, is_encoding : 1;
    uint16_t path; /* stands for all the stack's frames, whether autograd is on or off */
};

/* Adds the frames under the stack `caller`, and returns the result or 0. Sets *verdict to what the
 * rules make of them. If a place runs an encoder, sets *encoder to the stack as far as what the
 * innermost calls, which tells images from video. Sets thread.is_look_due on a new way to a place
 * that has settings. */
uint32_t python_intern(const struct python_frame *top, uint32_t caller, struct verdict *verdict,
                       struct stack_entry *entry, uint32_t *encoder);

/* The stack of a traceback object, or 0. Needs the GIL. */
uint32_t python_intern_traceback(const void *traceback);
