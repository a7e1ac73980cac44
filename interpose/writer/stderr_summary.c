/* Replays the journal, to say on stderr what filled the GPU. */
#include "interpose/writer/stderr_summary.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/text.h"
#include "interpose/base/os.h"
#include "interpose/journal/store.h"
#include "interpose/session/session.h"
#include "interpose/torch/torch.h"
#include "interpose/writer/thinning.h"

enum {
    /* PyTorch answers a failed call by emptying its cache and trying again. */
    RETRY_TIME_US = 2 * SECOND_US,
    QUIET_TIME_US = 30 * SECOND_US,
    REMEMBERED_STACKS = 16,
};

struct notice {
    const struct ledger *ledger;
    char text[2048];
    bool is_pending;   /* `text` tells of a failure that is not yet printed or retried */
    bool is_explained; /* a failure was printed, and its thread has got no memory since */
    uint64_t pending_thread, pending_time_us;
    uint64_t debt_us, novel_debt_us;
    uint64_t pending_stack, printed_stacks[REMEMBERED_STACKS], printed_count;
    struct usage peaks[VLMT_MAX_DEVICES];
    struct record last_reading;
    bool is_reading_fresh;

    bool has_failed;
    uint64_t stuck_thread;  /* of the first failure that is not yet got over, or 0 */
    bool is_stuck_for_good; /* PyTorch gave up on it */
};

struct notice *notice_new(const struct ledger *ledger)
{
    struct notice *notice = calloc(1, sizeof *notice);
    if (notice)
        notice->ledger = ledger;
    return notice;
}

__attribute__((format(printf, 2, 3))) static void add(struct notice *notice, const char *format,
                                                      ...)
{
    size_t used = strlen(notice->text);
    va_list args;
    va_start(args, format);
    vsnprintf(notice->text + used, sizeof notice->text - used, format, args);
    va_end(args);
}

static void add_totals(struct notice *notice, uint64_t device, const char *when, struct usage usage)
{
    add(notice, "vlmtrace: on GPU %u this process %s %s", (unsigned)device, when,
        BYTES(usage.held_bytes));
    for (const char *separator = ": ";; separator = ", ") {
        int largest = 0;
        for (int phase = 1; phase < PHASE_COUNT; phase++)
            if (usage.phase_bytes[phase] > usage.phase_bytes[largest])
                largest = phase;
        if (!usage.phase_bytes[largest]) {
            if (usage.cached_bytes)
                add(notice, "%scached %s", separator, BYTES(usage.cached_bytes));
            break;
        }
        add(notice, "%s%s %s", separator, phase_names[largest], BYTES(usage.phase_bytes[largest]));
        usage.phase_bytes[largest] = 0;
    }
    add(notice, "\n");
}

static void print(struct notice *notice)
{
    notice->is_pending = false;
    add(notice, "vlmtrace: for the post-mortem, run: %s\n", tracer_report_command());
    if (!tracer_is_quiet())
        os_write_stderr(notice->text);
}

/* A place that keeps failing must not use up the turn of the one that proves fatal. A failure that
 * has no turn stays pending. */
static void print_failure(struct notice *notice, uint64_t time_us)
{
    bool is_novel = true;
    for (size_t i = 0; i < notice->printed_count && i < REMEMBERED_STACKS; i++)
        is_novel &= notice->printed_stacks[i] != notice->pending_stack;
    if (!os_rate_allows(&notice->debt_us, time_us, QUIET_TIME_US, QUIET_TIME_US) &&
        !(is_novel &&
          os_rate_allows(&notice->novel_debt_us, time_us, QUIET_TIME_US, 4 * QUIET_TIME_US)))
        return;
    notice->printed_stacks[notice->printed_count++ % REMEMBERED_STACKS] = notice->pending_stack;
    notice->is_explained = true;
    print(notice);
}

static void describe_failure(struct notice *notice, const struct record *record, uint64_t thread)
{
    uint64_t device = record->failure.device;
    bool is_on_host = memory_is_on_host(record->failure.memory);
    notice->text[0] = '\0';
    if (is_on_host)
        add(notice, "vlmtrace: out of pinned host memory");
    else
        add(notice, "vlmtrace: out of memory on GPU %u", (unsigned)device);
    add(notice, " (pid %d): %s ", (int)getpid(),
        catalog_string(&notice->ledger->catalog, record->failure.call));

    char phrase[32];
    uint64_t free_bytes = notice->last_reading.reading.free_bytes;
    enum phase phase = ledger_label(notice->ledger, record->failure.stack, thread).phase;
    if (record->failure.bytes)
        add(notice, "asked for %s%s", BYTES_BESIDE(record->failure.bytes, free_bytes),
            phase_phrase(phase, phrase));
    else
        add(notice, "failed");
    if (!is_on_host && notice->is_reading_fresh && notice->last_reading.reading.device == device)
        add(notice, ", with %s free", BYTES_BESIDE(free_bytes, record->failure.bytes));
    add(notice, "\n");
    add_totals(notice, device, "holds", notice->ledger->devices[device].usage);
}

static void mark_failure(struct notice *notice, const struct record *record, uint64_t thread)
{
    if (!notice->has_failed)
        thinning_set_landmark(LANDMARK_FIRST_FAILURE, thinning_epoch());
    notice->has_failed = true;
    bool is_by_torch = record->failure.memory == VLMT_TORCH;
    if (!notice->stuck_thread || (is_by_torch && !notice->is_stuck_for_good)) {
        notice->stuck_thread = thread;
        notice->is_stuck_for_good = is_by_torch;
        thinning_set_landmark(LANDMARK_FIRST_FATAL, thinning_epoch());
        store_mark(VLMT_RAN_OUT);
    }
}

static void see_failure(struct notice *notice, const struct record *record,
                        const struct record_cursor *cursor)
{
    describe_failure(notice, record, cursor->thread);
    notice->is_pending = true;
    mark_failure(notice, record, cursor->thread);
    notice->pending_stack = record->failure.stack;
    notice->pending_thread = cursor->thread;
    notice->pending_time_us = cursor->time_us;
    if (record->failure.memory == VLMT_TORCH || !torch_is_loaded())
        print_failure(notice, cursor->time_us);
}

static void see_allocation(struct notice *notice, uint64_t device, uint64_t thread)
{
    if (thread == notice->pending_thread)
        notice->is_pending = notice->is_explained = false;
    if (thread == notice->stuck_thread && !notice->is_stuck_for_good) {
        notice->stuck_thread = 0;
        store_unmark(VLMT_RAN_OUT);
    }
    notice->is_reading_fresh = false;
    const struct usage *usage = &notice->ledger->devices[device].usage;
    if (usage_exceeds(usage, &notice->peaks[device])) {
        notice->peaks[device] = *usage;
        thinning_set_landmark((enum landmark)(LANDMARK_PEAK + device), thinning_epoch());
    }
}

void notice_record(struct notice *notice, const struct record *record,
                   const struct record_cursor *cursor)
{
    if (record->type == VLMT_TENSOR) {
        see_allocation(notice, record->tensor.device, cursor->thread);
    } else if (record->type == VLMT_ALLOC) {
        see_allocation(notice, record->alloc.device, cursor->thread);
    } else if (record->type == VLMT_READING) {
        notice->last_reading = *record;
        notice->is_reading_fresh = true;
    } else if (record_is_out_of_memory(record)) {
        see_failure(notice, record, cursor);
    }
}

void notice_tick(struct notice *notice, uint64_t time_us)
{
    if (notice->is_pending && time_us > notice->pending_time_us + RETRY_TIME_US)
        print_failure(notice, time_us);
}

void notice_flush(struct notice *notice)
{
    if (notice->is_pending)
        print(notice);
}

void notice_exit(struct notice *notice, int status)
{
    if (!status || (notice->is_explained && !notice->is_pending))
        return;
    if (notice->is_pending) {
        print(notice);
        return;
    }
    notice->text[0] = '\0';
    add(notice, "vlmtrace: pid %d exits with status %d\n", (int)getpid(), status);
    for (uint64_t device = 0; device < VLMT_MAX_DEVICES; device++)
        if (notice->peaks[device].held_bytes)
            add_totals(notice, device, "peaked at", notice->peaks[device]);
    print(notice);
}
