/* Processes, stacks and frames, as a report names them. */
#pragma once

#include "analyzer/replay/replay.h"

/* The process's rank, from its name or its environment, or -1. */
long process_rank(const struct replay_process *process);
const char *process_title(const struct replay_process *process); /* python (pid 7, rank 1) */

/* Strings are "" if unknown. */
struct place {
    const char *function, *class_name, *file;
    uint32_t line;   /* 0 if unknown */
    uint64_t offset; /* of a native frame, in its file */
    bool is_python;
};

/* Gives the next frame of *stack, innermost first, and moves on. Returns false after the last. */
bool stack_next_place(const struct replay_process *process, uint32_t *stack, struct place *place);

/* Whether a frame is of CUDA, PyTorch's dispatch or the like, and tells a reader nothing. */
bool place_is_plumbing(const struct place *place);
const char *place_name(const struct place *place);  /* Class.function */
const char *place_where(const struct place *place); /* file.py:12 */

/* The frames that tell a reader most, innermost first: no plumbing, unless that is all there is. */
typedef LIST(struct place) place_list;
place_list stack_telling_places(const struct replay_process *process, uint32_t stack);

/* Whether a function or a class matches, among the `depth` innermost frames that are no plumbing.
 */
bool stack_mentions(const struct replay_process *process, uint32_t stack, const char *patterns,
                    size_t depth);
bool stack_has_file(const struct replay_process *process, uint32_t stack, const char *patterns);

/* "name (file:line)" of the innermost frame of the model's code; and of the user's own. */
const char *stack_inner_title(const struct replay_process *process, uint32_t stack);
const char *stack_outer_title(const struct replay_process *process, uint32_t stack);

/* The inner title without its line. */
const char *stack_inner_name(const struct replay_process *process, uint32_t stack);
