/* Knows PyTorch's segments by the library that asks for them. */
#include "analyzer/measure/allocation.h"

#include "common/base/text.h"

bool allocation_is_segment(const struct step *step)
{
    const struct record *record = step->record;
    const struct ledger *ledger = step->process->ledger;
    bool has_failed = record->type == VLMT_FAILURE;
    uint64_t memory = has_failed ? record->failure.memory : record->alloc.memory;
    if (memory == VLMT_TORCH || memory == VLMT_POOLED) /* the async backend has no segments */
        return false;
    uint32_t stack = (uint32_t)(has_failed ? record->failure.stack : record->alloc.stack);
    for (int depth = 0; stack && depth < 8; depth++) {
        const struct stack *node = catalog_stack(&ledger->catalog, stack);
        const char *file =
            catalog_string(&ledger->catalog, catalog_frame(&ledger->catalog, node->frame)->file);
        if (text_matches("*/libc10_cuda.so", file))
            return true;
        stack = node->caller;
    }
    /* Where no library says so, a process's tensors are taken to live in its blocks. */
    return ledger->counts.tensors && !process_has_package(step->process, "torch");
}
