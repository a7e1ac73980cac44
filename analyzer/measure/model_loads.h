/* The models that one process loaded onto one GPU: where each load began, and what it holds. */
#pragma once

#include "analyzer/measure/allocation.h"
#include "analyzer/measure/stack_roles.h"
#include "analyzer/replay/weight_matcher.h"

enum {
    LOAD_PADDING_BYTES = MIB + 512 /* that PyTorch may add to a large tensor */
};

typedef LIST(uint64_t) size_list;

/* What the files say that were opened for a load. */
struct model_files {
    uint64_t bytes, wide_bytes; /* as stored, and at 32 bits */
    uint64_t archive_bytes;     /* of PyTorch's own files, which have no header to read */
    uint64_t layer_bytes;       /* of those, in numbered layers */
    uint32_t layers[PART_COUNT];
    bool has_head;
    size_list sizes, wide_sizes; /* of the large tensors */
};

struct model_load {
    uint64_t step, time_us;
    uint32_t stack; /* of its first allocation */
    uint32_t last_stack;
    uint32_t class_name; /* a string, or 0 */
    bool follows_work;   /* a pass came between the load before and this one */
    bool is_read;        /* it is a checkpoint that was read straight onto the GPU */
    bool is_copied;      /* by copy.deepcopy */
    bool is_unnamed;     /* no rule names its line, whose tensors have the sizes of a file's */
    uint64_t first_bytes;
    uint64_t reserved_bytes; /* that it first took for the whole model, and freed */
    uint64_t counted_bytes;  /* of that model's parameters, if it failed then; or 0 */
    struct model_files files;

    /* At the end. The sizes have the failed request too, if that was for this load. */
    uint64_t held_bytes;
    size_list sizes;
    const struct model_load
        *original;      /* an earlier load that it repeats, and that is still there */
    bool is_unfinished; /* the failed request was for it */
    bool is_same_code;  /* as loaded that one */
    bool is_widened;    /* its tensors are at 32 bits where its files have 16 */

    /* Private. */
    uint64_t count;
    uint32_t model;
    bool is_first_stack_shared;
};

struct model_loads {
    LIST(struct model_load) all;
    uint64_t unnamed_bytes; /* at the end: what is held of them in the phase `unknown` */

    /* Private. */
    const struct catalog *catalog;
    struct stack_roles roles;
    struct model_files opened; /* since the last tensor of weights */
    uint32_t last_stack, announced_class, announced_model;
    uint64_t counted_bytes;
    bool has_worked;
    LIST(uint32_t) loader_lines; /* frames that no rule names, but that make weights */
    struct unnamed_run {
        uint32_t line;
        struct model_load load;
        uint64_t matched_bytes;
    } run;
};

void model_loads_begin(struct model_loads *loads, struct replay_process *process,
                       struct stack_roles roles);

/* Takes each allocation, and returns whether it is of weights. */
bool model_loads_see(struct model_loads *loads, const struct allocation *allocation);
void model_loads_see_fact(struct model_loads *loads, const struct record *record);

/* At the end: takes all that is live, and returns whether it is weights. */
bool model_loads_hold(struct model_loads *loads, const struct holding *holding, bool is_request);
void model_loads_end(struct model_loads *loads);

/* Whether a stack that no rule names has been seen to make weights. */
bool model_loads_is_loader(const struct model_loads *loads, uint32_t stack);

/* Whether a large, live tensor of weights has this size. It `is_exact` if it has no padding. */
bool model_loads_have_size(const struct model_loads *loads, uint64_t bytes, bool is_exact);
