/* Processes, stacks and frames, as a report names them. */
#pragma once

#include "analyzer/replay/replay.h"

/* The process's rank, from its name or its environment, or -1. */
long process_rank(const struct replay_process *process);
const char *process_title(const struct replay_process *process); /* python (pid 7, rank 1) */

/* Strings are "" if unknown. */
struct named_frame {
    const char *function, *class_name, *file;
    uint32_t line;   /* 0 if unknown */
    uint64_t offset; /* of a native frame, in its file */
    bool is_python;
};

/* Gives the next frame of *stack, innermost first, and moves on. Returns false after the last. */
bool stack_next_frame(const struct replay_process *process, uint32_t *stack,
                      struct named_frame *frame);

/* Whether a frame is of CUDA, PyTorch's dispatch or the like, and tells a reader nothing. */
bool frame_is_plumbing(const struct named_frame *frame);
/* Whether it is of an allocator, a kernel or the like, and tells less than its callers do. */
bool frame_is_helper(const struct named_frame *frame);
const char *frame_name(const struct named_frame *frame);  /* Class.function */
const char *frame_where(const struct named_frame *frame); /* file.py:12 */

/* The frames that tell a reader most, innermost first: no plumbing, unless that is all there is. */
typedef LIST(struct named_frame) frame_list;
frame_list stack_telling_frames(const struct replay_process *process, uint32_t stack);

/* Those that name a holder: the `limit` innermost that are no helpers either. A stack of nothing
 * but helpers gives one frame, "library code". */
frame_list stack_model_frames(const struct replay_process *process, uint32_t stack, size_t limit);

/* Whether a function or a class matches, among the `depth` innermost frames that are no plumbing.
 */
bool stack_mentions(const struct replay_process *process, uint32_t stack, const char *patterns,
                    size_t depth);

/* "name (file:line)" of the innermost frame of the model's code; and of the user's own. */
const char *stack_inner_title(const struct replay_process *process, uint32_t stack);
const char *stack_outer_title(const struct replay_process *process, uint32_t stack);

/* The inner title without its line. */
const char *stack_inner_name(const struct replay_process *process, uint32_t stack);
