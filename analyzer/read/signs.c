/* Reads headers, and the ends of traces. */
#include "analyzer/read/signs.h"

#include "common/format/traits.h"

enum {
    /* A process that did not get over a failure writes little after it but its frees. */
    TAIL_BYTES = 4 << 20,
    CARRY_ON_ALLOCATIONS = 64,
    SHORT_LAUNCH_BYTES = 32 << 20,
};

bool signs_has_root_ending(const struct launch_files *launch)
{
    FOR_EACH (trace, launch->traces)
        if (trace->header.flags & VLMT_IS_ROOT && trace->header.ending & VLMT_EXITED)
            return true;
    return launch->has_status;
}

static bool is_marked(const struct trace *trace)
{
    return trace->header.ending & VLMT_RAN_OUT;
}

bool signs_has_failure_mark(const struct launch_files *launch)
{
    FOR_EACH (trace, launch->traces)
        if (is_marked(trace))
            return true;
    return false;
}

/* The mark can be missing: the process was killed before its writer saw the failure, or got a
 * little memory on its way out. Takes a copy, on which the skipped part counts as damage. */
static bool has_failure_in_tail(struct trace trace)
{
    bool has_failed = false, is_for_good = false;
    uint64_t thread = 0, allocations = 0;
    const void *mark = keep_mark();
    bool is_opened_here = trace.is_peeked;
    if (is_opened_here && trace_open(&trace, trace.path))
        return false;
    struct trace_reader reader;
    trace_begin(&reader, &trace);
    reader.skipped_position = less_by(trace_record_bytes(&trace), TAIL_BYTES);
    for (struct record record; !is_for_good && trace_next(&reader, &record);) {
        if (record_is_out_of_memory(&record)) {
            has_failed = true;
            is_for_good = is_marked(&trace) || record.failure.memory == VLMT_TORCH;
            thread = reader.cursor.thread;
            allocations = 0;
        } else if (has_failed && reader.cursor.thread == thread &&
                   (record.type == VLMT_TENSOR || record.type == VLMT_ALLOC)) {
            has_failed = ++allocations < CARRY_ON_ALLOCATIONS;
        }
    }
    trace_end(&reader);
    if (is_opened_here)
        trace_close(&trace);
    keep_no_more(mark);
    return has_failed;
}

bool signs_ends_near_failure(const struct launch_files *launch)
{
    FOR_EACH (trace, launch->traces) {
        bool has_ended_well = trace->header.ending & VLMT_EXITED && !trace->header.exit_status;
        if (trace->is_running && is_marked(trace))
            return true;
        if ((is_marked(trace) || !has_ended_well) && has_failure_in_tail(*trace))
            return true;
    }
    return false;
}

bool signs_is_short(const struct launch_files *launch)
{
    uint64_t bytes = 0;
    FOR_EACH (trace, launch->traces)
        bytes += smaller(trace_record_bytes(trace), SHORT_LAUNCH_BYTES);
    return bytes < SHORT_LAUNCH_BYTES;
}
