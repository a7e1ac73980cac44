/* The ledger's memory, checks and labels, and its lists of contexts and captures. */
#include "common/ledger/core.h"

#include <stdlib.h>
#include <utlist.h>

void *core_new_item(struct ledger *ledger, size_t size)
{
    void *item = calloc(1, size);
    if (!item)
        core_note_no_memory(ledger);
    return item;
}

bool core_check(struct ledger *ledger, uint64_t device, uint64_t address, uint64_t bytes)
{
    if (device >= VLMT_MAX_DEVICES || bytes >= RECORD_MAX_BYTES || address + bytes < address) {
        ledger->is_inexact = true;
        return false;
    }
    return true;
}

bool core_is_own_context(const struct ledger *ledger, uint64_t id)
{
    struct context *context;
    HASH_FIND(hh, ledger->contexts, &id, sizeof id, context);
    return context;
}

void core_begin_context(struct ledger *ledger, uint64_t id, uint64_t device)
{
    if (!id || core_is_own_context(ledger, id))
        return;
    struct context *context = core_new_item(ledger, sizeof *context);
    if (context) {
        context->id = id;
        context->device = device;
        LEDGER_ADD(ledger, contexts, id, context);
    }
}

void core_end_context(struct ledger *ledger, uint64_t id)
{
    struct context *context;
    HASH_FIND(hh, ledger->contexts, &id, sizeof id, context);
    if (context) {
        HASH_DEL(ledger->contexts, context);
        free(context);
    }
}

bool core_is_capturing(const struct ledger *ledger, uint64_t thread)
{
    struct capture *capture;
    LL_SEARCH_SCALAR(ledger->captures, capture, thread, thread);
    return capture;
}

/* Every thread has a default stream of the same value, so the thread's own capture goes first. */
void core_end_capture(struct ledger *ledger, uint64_t stream, uint64_t thread)
{
    struct capture *capture, *found = NULL;
    LL_FOREACH (ledger->captures, capture)
        if (capture->stream == stream && (!found || capture->thread == thread))
            found = capture;
    if (found) {
        LL_DELETE(ledger->captures, found);
        free(found);
    }
}

void core_begin_capture(struct ledger *ledger, uint64_t stream, uint64_t thread)
{
    const int most = 256; /* at once; each allocation searches them */
    struct capture *capture;
    int count;
    LL_COUNT(ledger->captures, capture, count);
    capture = count < most ? core_new_item(ledger, sizeof *capture) : NULL;
    if (capture) {
        *capture = (struct capture){.stream = stream, .thread = thread};
        LL_PREPEND(ledger->captures, capture);
    }
}

/* ggml's scratch pool grows during a capture, but serves all kernels. */
struct label core_label_in_capture(struct label label)
{
    return (struct label){label.phase == PHASE_WORKSPACE ? PHASE_WORKSPACE : PHASE_CUDA_GRAPHS,
                          STAGE_CAPTURE};
}

struct label core_label(const struct ledger *ledger, uint64_t stack, uint64_t thread)
{
    struct label label = catalog_label(&ledger->catalog, stack);
    return ledger->captures && core_is_capturing(ledger, thread) ? core_label_in_capture(label)
                                                                 : label;
}

void core_clear(struct ledger *ledger)
{
    HASH_FREE_ALL(ledger->contexts);
    struct capture *capture, *next;
    LL_FOREACH_SAFE (ledger->captures, capture, next)
        free(capture);
    ledger->captures = NULL;
    for (int i = 0; i < VLMT_MAX_DEVICES; i++) {
        ledger->devices[i].usage = (struct usage){0};
        ledger->devices[i].graph_bytes = 0;
    }
    ledger->counts.live_bytes = ledger->counts.tensor_live_bytes = 0;
    ledger->counts.pinned_live_bytes = ledger->unbacked_bytes = 0;
}
