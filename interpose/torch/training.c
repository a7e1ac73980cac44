/* Keeps addresses and no references, since they are only read through the heap's guarded reads. */
#include "interpose/torch/training.h"

#include <stdatomic.h>

#include "interpose/base/at_fork.h"
#include "interpose/journal/journal.h"
#include "interpose/stacks/intern.h"
#include "interpose/stacks/python/python.h"
#include "interpose/stacks/python/variables.h"
#include "interpose/torch/census.h"

enum {
    EARLY_SEARCHES = 4 /* a program may try its model before it makes the optimiser */
};

static struct {
    _Atomic uintptr_t model, optimizer;
    _Atomic uint32_t optimizer_class, searches;
} seen;

static bool find_optimizer(void)
{
    char name[VARIABLES_NAME_SIZE];
    const struct python_frame *top = python_top_frame();
    uintptr_t optimizer =
        top ? variables_find_instance(python_interpreter(), top, "Optimizer", name) : 0;
    if (optimizer) {
        seen.optimizer_class = intern_string(name);
        seen.optimizer = optimizer;
    }
    return optimizer;
}

void training_see_pass(const void *model)
{
    atomic_store_explicit(&seen.model, (uintptr_t)model, memory_order_relaxed);
    if (!seen.optimizer && seen.searches < EARLY_SEARCHES) {
        seen.searches++;
        find_optimizer();
    }
}

void training_describe_failure(bool in_stack)
{
    if (!in_stack && seen.model)
        census_record_module(python_interpreter(), seen.model, &(struct census_parts){0});
    bool is_found = find_optimizer();
    uint64_t bytes =
        seen.optimizer ? census_optimized_bytes(python_interpreter(), seen.optimizer) : 0;
    if (is_found || bytes) /* an earlier one may be gone */
        JOURNAL(VLMT_OPTIMIZER, optimizer, seen.optimizer_class, bytes);
}

AT_FORK_RESET(seen);
