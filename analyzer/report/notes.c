/* Words the limits of what was measured. */
#include "analyzer/report/notes.h"

#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/measure/stack_names.h"
#include "common/base/text.h"

enum {
    MAX_TRACE_NOTES = 32
};

static void add_once(text_list *notes, const char *note)
{
    if (notes->count >= MAX_TRACE_NOTES)
        return;
    FOR_EACH (known, *notes)
        if (!strcmp(*known, note))
            return;
    *LIST_ADD(*notes) = keep_clean(note, strlen(note));
}

static void note_process(text_list *notes, const struct launch_summary *summary,
                         const struct replay_process *process)
{
    const struct trace *trace = process->trace;
    struct gap thinned = gaps_by_thinning(summary->gaps, process);
    uint64_t start_us = summary->launch->start_us;
    if (trace->damage)
        add_once(notes, format("%s %s", trace->name, trace->damage));
    else if (process->ledger->is_inexact)
        add_once(notes, format("%s has records that make no sense", trace->name));
    if (thinned.end_us)
        add_once(notes, format("%s %s, so most events from %s to %s in were dropped. "
                               "Its counts of allocations, peak, first failure and end are exact",
                               trace->name,
                               trace->header.ending & VLMT_RESUMED
                                   ? "was lost, or could not be written for a time"
                               : trace->header.flags & VLMT_IS_COPY ? "was thinned to keep it small"
                                                                    : "reached its size cap",
                               time_span(less_by(thinned.start_us, start_us)),
                               time_span(less_by(thinned.end_us, start_us))));
    if (trace->header.ending & VLMT_STOPPED)
        add_once(notes, format("%s ends early: the tracer could not write more", trace->name));
}

void notes_on_traces(text_list *notes, const struct launch_summary *summary)
{
    FOR_EACH (note, summary->tracer_notes.all)
        add_once(notes, *note);
    FOR_EACH (note, summary->launch->notes)
        add_once(notes, *note);
    FOR_EACH (trouble, summary->launch->unreadable)
        add_once(notes, *trouble);
    FOR_EACH (process, summary->replay->processes)
        note_process(notes, summary, process);
}

/* Whether a reading may have been dropped that was nearer than the one which is left. */
static void note_reading(text_list *notes, gap_list gaps, const struct gpu_snapshot *gpu)
{
    uint64_t time_us = gpu->time_us;
    uint64_t away_us = larger(time_us, gpu->reading_us) - smaller(time_us, gpu->reading_us);
    FOR_EACH (gap, gaps)
        if (gap->start_us <= time_us + away_us && gap->end_us >= less_by(time_us, away_us))
            add_once(notes, format("events near that time were dropped, so untracked and free "
                                   "memory on GPU %u are from a reading %s %s",
                                   gpu->gpu->ordinal, time_span(away_us),
                                   gpu->reading_us > time_us ? "later" : "earlier"));
}

void notes_on_time(text_list *notes, const struct launch_summary *summary, uint64_t time_us)
{
    FOR_EACH (gap, summary->gaps)
        if (time_us > gap->start_us && time_us < gap->end_us)
            *LIST_ADD(*notes) =
                format("the events of pid %u at that time were dropped, so it is shown as it was "
                       "%s earlier",
                       gap->process->trace->header.pid, time_span(time_us - gap->start_us));
}

void notes_on_gpu(text_list *notes, const struct gpu_snapshot *gpu, gap_list gaps)
{
    uint32_t ordinal = gpu->gpu->ordinal;
    if (gpu->is_free_measured)
        note_reading(notes, gaps, gpu);
    if (!gpu->is_total_known)
        *LIST_ADD(*notes) = format("the size of GPU %u is unknown, since no driver answered. "
                                   "Its total is only what the launch held",
                                   ordinal);
    else if (!gpu->is_free_measured)
        *LIST_ADD(*notes) = format("free memory on GPU %u was not read, so what is shown as "
                                   "free includes CUDA contexts and other processes",
                                   ordinal);
    else if (gpu->gpu->is_integrated)
        *LIST_ADD(*notes) = format("GPU %u has no memory of its own. What the host's programs and "
                                   "file cache use, pinned memory too, counts as untracked",
                                   ordinal);
    else if (gpu->others_view != OTHERS_KNOWN)
        *LIST_ADD(*notes) = format(
            "%s, so other processes count as untracked. They and the CUDA context held %s when "
            "this launch first used the GPU",
            format(
                gpu->others_view == OTHERS_MISNAMED
                    ? "NVML's process ids for GPU %u are not the ones seen here, as in a container"
                    : "NVML did not say what each process holds on GPU %u",
                ordinal),
            BYTES(gpu->first_beyond_bytes));
}

/* A bounded cache fills up just as a leak does, so this says only what was seen. */
void notes_on_rise(text_list *notes, const struct gpu_outlook *gpu)
{
    const unsigned least_percent = 2;
    const struct kept *rising = gpu->rising;
    if (!rising || percent_of(rising->bytes, gpu->rest.last.gpu->total_bytes) < least_percent)
        return;
    *LIST_ADD(*notes) =
        format("what %s holds rose to %s%s. That may be a leak, or a cache that is still filling",
               stack_inner_title(gpu->process, rising->stack), BYTES(rising->bytes),
               rising->is_regrown ? ", in one tensor"
                                  : format(" over %s, in %llu allocations",
                                           time_span(rising->last_us - rising->first_us),
                                           (unsigned long long)rising->count));
}

void notes_on_peak(text_list *notes, const struct gpu_summary *gpu)
{
    if (gpu->started_peak_step)
        *LIST_ADD(*notes) =
            format("the peak came during start-up, before the KV cache of %s was made",
                   BYTES(gpu->started_peak.phase_bytes[PHASE_KV_CACHE]));
}
