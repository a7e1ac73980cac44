/* Replays the journal, to say on stderr what filled the GPU. */
#include "interpose/writer/stderr_summary.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/base/text.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/os.h"
#include "interpose/base/state.h"
#include "interpose/writer/keeper.h"
#include "interpose/writer/landmarks.h"

enum {
    /* PyTorch answers a failed call by emptying its cache and trying again. */
    RETRY_TIME_US = 2 * SECOND_US,
    QUIET_TIME_US = 30 * SECOND_US,
    REMEMBERED_STACKS = 16,
    LEAST_TOTAL_BYTES = 1 << 20, /* that is worth a mention */
};

static struct {
    const struct ledger *ledger;
    const char *report_command;
    bool is_quiet;
    char text[2048];
    bool is_pending;   /* `text` tells of a failure that is not yet printed or retried */
    bool is_explained; /* a failure was printed, and its thread has got no memory since */
    uint64_t pending_thread, pending_time_us;
    uint64_t debt_us, novel_debt_us;
    uint64_t pending_stack, printed_stacks[REMEMBERED_STACKS], printed_count;
    struct record last_reading;
    bool is_reading_fresh;
} summary;
AT_FORK_RESET(summary);

void stderr_summary_set_up(const struct ledger *ledger, const char *report_command, bool is_quiet)
{
    summary.ledger = ledger;
    summary.report_command = report_command;
    summary.is_quiet = is_quiet;
}

__attribute__((format(printf, 1, 2))) static void add(const char *format, ...)
{
    size_t used = strlen(summary.text);
    va_list args;
    va_start(args, format);
    vsnprintf(summary.text + used, sizeof summary.text - used, format, args);
    va_end(args);
}

static void add_totals(uint64_t device, const char *when, struct usage usage)
{
    add("vlmtrace: on GPU %u this process %s %s", (unsigned)device, when, BYTES(usage.held_bytes));
    for (const char *separator = ": ";; separator = ", ") {
        int largest = 0;
        for (int phase = 1; phase < PHASE_COUNT; phase++)
            if (usage.phase_bytes[phase] > usage.phase_bytes[largest])
                largest = phase;
        if (usage.phase_bytes[largest] < LEAST_TOTAL_BYTES) {
            if (usage.cached_bytes >= LEAST_TOTAL_BYTES)
                add("%scached %s", separator, BYTES(usage.cached_bytes));
            break;
        }
        add("%s%s %s", separator, phase_names[largest], BYTES(usage.phase_bytes[largest]));
        usage.phase_bytes[largest] = 0;
    }
    add("\n");
}

static void print(void)
{
    summary.is_pending = false;
    if (keeper_path())
        add("vlmtrace: for the post-mortem, run: %s\n", summary.report_command);
    if (!summary.is_quiet)
        os_write_stderr(summary.text);
}

/* A place that keeps failing must not use up the turn of the one that proves fatal. A failure that
 * has no turn stays pending. */
static void print_failure(uint64_t time_us)
{
    bool is_novel = true;
    for (size_t i = 0; i < summary.printed_count && i < REMEMBERED_STACKS; i++)
        is_novel &= summary.printed_stacks[i] != summary.pending_stack;
    if (!os_rate_allows(&summary.debt_us, time_us, QUIET_TIME_US, QUIET_TIME_US) &&
        !(is_novel &&
          os_rate_allows(&summary.novel_debt_us, time_us, QUIET_TIME_US, 4 * QUIET_TIME_US)))
        return;
    summary.printed_stacks[summary.printed_count++ % REMEMBERED_STACKS] = summary.pending_stack;
    summary.is_explained = true;
    print();
}

static void describe_failure(const struct record *record, uint64_t thread_id)
{
    uint64_t device = record->failure.device;
    bool is_on_host = memory_is_on_host(record->failure.memory);
    summary.text[0] = '\0';
    if (is_on_host)
        add("vlmtrace: out of pinned host memory");
    else
        add("vlmtrace: out of memory on GPU %u", (unsigned)device);
    add(" (pid %d): %s ", (int)getpid(),
        catalog_string(&summary.ledger->catalog, record->failure.call));

    char phrase[32];
    uint64_t free_bytes = summary.last_reading.reading.free_bytes;
    enum phase phase = ledger_label(summary.ledger, record->failure.stack, thread_id).phase;
    if (record->failure.bytes)
        add("asked for %s%s", BYTES_BESIDE(record->failure.bytes, free_bytes),
            phase_phrase(phase, phrase));
    else
        add("failed");
    if (!is_on_host && summary.is_reading_fresh && summary.last_reading.reading.device == device)
        add(", with %s free", BYTES_BESIDE(free_bytes, record->failure.bytes));
    add("\n");
    add_totals(device, "holds", summary.ledger->devices[device].usage);
}

static void see_failure(const struct record *record, const struct record_cursor *cursor)
{
    describe_failure(record, cursor->thread);
    summary.is_pending = true;
    summary.pending_stack = record->failure.stack;
    summary.pending_thread = cursor->thread;
    summary.pending_time_us = cursor->time_us;
    if (record->failure.memory == VLMT_TORCH || !state_has_torch)
        print_failure(cursor->time_us);
}

static void see_allocation(uint64_t thread_id)
{
    if (thread_id == summary.pending_thread)
        summary.is_pending = summary.is_explained = false;
    summary.is_reading_fresh = false;
}

void stderr_summary_see(const struct record *record, const struct record_cursor *cursor)
{
    if (record->type == VLMT_TENSOR || record->type == VLMT_ALLOC) {
        see_allocation(cursor->thread);
    } else if (record->type == VLMT_READING) {
        summary.last_reading = *record;
        summary.is_reading_fresh = true;
    } else if (record_is_out_of_memory(record)) {
        see_failure(record, cursor);
    }
}

void stderr_summary_tick(uint64_t time_us)
{
    if (summary.is_pending && time_us > summary.pending_time_us + RETRY_TIME_US)
        print_failure(time_us);
}

void stderr_summary_flush(void)
{
    if (summary.is_pending)
        print();
}

void stderr_summary_exit(int status)
{
    if (!status || (summary.is_explained && !summary.is_pending))
        return;
    if (summary.is_pending) {
        print();
        return;
    }
    summary.text[0] = '\0';
    add("vlmtrace: pid %d exits with status %d\n", (int)getpid(), status);
    for (uint64_t device = 0; device < VLMT_MAX_DEVICES; device++)
        if (landmarks.peaks[device].held_bytes)
            add_totals(device, "peaked at", landmarks.peaks[device]);
    print();
}
