/* Gathers the holders at each of those steps. */
#include "analyzer/measure/phase_peaks.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/measure/stack_names.h"

enum {
    MOST_STACKS = 1024, /* that are named, of one phase */
    MOST_FUNCTIONS = 12,
};

static uint64_t next_peak(const struct gpu_summary *gpu, uint64_t step)
{
    uint64_t next = 0;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        if (gpu->peak_phase_steps[phase] > step && (!next || gpu->peak_phase_steps[phase] < next))
            next = gpu->peak_phase_steps[phase];
    return next;
}

static uint64_t reach(struct observer *observer, struct replay *replay, const struct step *step)
{
    (void)replay;
    struct phase_peaks *peaks = observer->subject;
    holder_list holders = step->gpu ? holders_gather(step->gpu) : (holder_list){0};
    FOR_EACH (holder, holders)
        if (peaks->gpu->peak_phase_steps[holder->label.phase] == step->number &&
            peaks->holders[holder->label.phase].count < MOST_STACKS)
            *LIST_ADD(peaks->holders[holder->label.phase]) = *holder;
    return next_peak(peaks->gpu, step->number);
}

struct observer phase_peaks_observer(struct phase_peaks *peaks, const struct gpu_summary *gpu)
{
    *peaks = (struct phase_peaks){.gpu = gpu};
    return (struct observer){peaks, .reach = reach, .due_step = next_peak(gpu, 0)};
}

static int largest_first(const void *left, const void *right)
{
    const struct named_bytes *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : strcmp(a->name, b->name);
}

named_list phase_peaks_by_function(const struct phase_peaks *peaks, enum phase phase)
{
    named_list functions = {0};
    FOR_EACH (holder, peaks->holders[phase]) {
        const char *name = stack_inner_name(holder->process, holder->stack);
        size_t at = 0;
        while (at < functions.count && strcmp(functions.items[at].name, name) != 0)
            at++;
        if (at == functions.count)
            LIST_ADD(functions)->name = name;
        functions.items[at].bytes += holder->bytes;
    }
    LIST_SORT(functions, largest_first);
    functions.count = smaller(functions.count, MOST_FUNCTIONS);
    return functions;
}
