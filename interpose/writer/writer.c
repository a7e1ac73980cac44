/* The background thread: journal in, chunks and summaries out. */
#include "interpose/writer/writer.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/os.h"
#include "interpose/base/state.h"
#include "interpose/base/thread.h"
#include "interpose/journal/journal.h"
#include "interpose/sampler/sampler.h"
#include "interpose/writer/backlog.h"
#include "interpose/writer/epochs.h"
#include "interpose/writer/highlights.h"
#include "interpose/writer/landmarks.h"
#include "interpose/writer/retention.h"
#include "interpose/writer/stderr_summary.h"
#include "interpose/writer/thinning.h"

enum {
    TICK_US = 250 * MILLISECOND_US,
    PATIENCE_US = 2 * SECOND_US, /* the longest that the program waits for this thread */
};

static struct {
    sem_t wake;
    _Atomic uint64_t asked, answered; /* requests to catch up */
    _Atomic bool has_failed, is_aborting, is_finishing, has_finished;
    _Atomic int exit_status;

    struct ledger *ledger;
    struct writer_config config;
    uint8_t *records;
    uint64_t position; /* of `records` */
    struct record_cursor cursor;
} writer;
AT_FORK_RESET(writer);

static void replay(size_t size)
{
    struct record record;
    writer.cursor.end = writer.records + size;
    while (record_next(&writer.cursor, &record) == RECORD_OK) {
        writer.ledger->now.time_us = writer.cursor.time_us;
        ledger_apply(writer.ledger, &record, writer.cursor.thread);
        landmarks_see(writer.ledger, &record, writer.cursor.thread);
        highlights_see(writer.ledger, &record, writer.cursor.thread);
        stderr_summary_see(&record, &writer.cursor);
        epochs_see(&record);
    }
}

static void trim_folder(void)
{
    if (writer.config.file.folder)
        retention_trim(writer.config.file.folder, writer.config.folder_cap_bytes);
}

static void drain(bool is_last)
{
    bool is_cut;
    struct stream_point end;
    if (!journal_poll(is_last, &end, &is_cut))
        return;
    size_t size = end.position - writer.position;
    size_t seen = (size_t)(writer.cursor.next - writer.records);
    journal_read(writer.position + seen, writer.records + seen, size - seen);
    if (size > seen && !is_last) /* for twice what has come since the last look */
        ring_file_warm(end.position, 2 * (size - seen));

    /* The chunk goes first, so that the hooks can fill the journal during the replay. */
    size_t chunk_bytes = is_cut && size ? backlog_add(VLMT_EVENTS_MAGIC, VLMT_EVENTS_MAGIC,
                                                      writer.position, writer.records, size)
                                        : 0;
    bool is_stored = is_cut && (chunk_bytes || !size);
    if (is_stored) {
        keeper_write(end, is_last);
        journal_retire(end);
    }
    replay(size);
    if (!is_stored || is_last)
        return;
    writer.position = end.position;
    writer.cursor.next = writer.records;
    bool is_new_epoch =
        epochs_after_chunk(writer.ledger, end.position, chunk_bytes, keeper_cap_bytes());
    keeper_write(end, false);
    if (is_new_epoch) {
        backlog_thin(keeper_cap_bytes());
        trim_folder();
    }
}

static enum urgency urgency_of(bool is_asked, bool is_last)
{
    if (is_asked || (is_last && (writer.has_failed || writer.exit_status)))
        return URGENCY_FAILURE;
    return is_last ? URGENCY_HEALTHY_EXIT : URGENCY_ROUTINE;
}

/* A program may end by letting each thread exit. The tracer's must not keep it alive. */
static bool is_last_thread(void)
{
    size_t size;
    char *status = text_read_file("/proc/self/status", 4096, &size);
    bool is_last = status && strstr(status, "\nState:\tZ") &&
                   strstr(status, sampler_is_running() ? "\nThreads:\t3\n" : "\nThreads:\t2\n");
    free(status);
    return is_last;
}

static void *run(void *unused)
{
    (void)unused;
    thread.is_inside = true;
    pthread_setname_np(pthread_self(), "vlmtrace");
    trim_folder();
    for (bool is_last = false; !is_last;) {
        bool is_woken = os_wait(&writer.wake, thinning_is_under_way() ? MILLISECOND_US : TICK_US);
        uint64_t asked = writer.asked;
        is_last =
            writer.is_finishing || (!is_woken && !thinning_is_under_way() && is_last_thread());
        if (state_tracing != TRACING_OFF)
            keeper_tend(urgency_of(asked > writer.answered, is_last));
        drain(is_last);
        if (is_last || state_tracing == TRACING_OFF)
            thinning_stop();
        else if (keeper_path())
            thinning_step(keeper_cap_bytes());
        if (is_last) {
            stderr_summary_exit(writer.exit_status);
        } else {
            ring_file_mark_alive(journal_time_us());
            stderr_summary_tick(journal_time_us());
        }
        if (writer.is_aborting)
            stderr_summary_flush();
        writer.answered = asked;
    }
    sampler_stop();
    writer.has_finished = true;
    return NULL;
}

int writer_start(const struct writer_config *config)
{
    sem_init(&writer.wake, 0, 0);
    writer.config = *config;
    writer.ledger = ledger_new(config->rules);
    stderr_summary_set_up(writer.ledger, config->report_command, config->is_quiet);
    bool is_ready = writer.ledger && backlog_set_up() &&
                    keeper_set_up(&config->file, &writer.wake) && epochs_set_up() &&
                    (writer.cursor.next = writer.records = malloc(journal_ring_bytes()));
    const char *path = keeper_path(), *why_unmapped = ring_file_why_unmapped();
    int error = is_ready ? os_start_thread(run) : ENOMEM;
    writer.has_finished = error != 0;
    if (error)
        keeper_abandon();
    if (!error && path && !config->is_quiet)
        say("tracing to %s", path);
    if (!error && path && why_unmapped)
        say("the trace is not mapped (%s), so each event takes system calls. For speed, set "
            "VLMTRACE_DIR to a local disk.",
            why_unmapped);
    return error;
}

static void wait_for_answer(uint64_t request)
{
    sem_post(&writer.wake);
    uint64_t deadline_us = os_monotonic_us() + PATIENCE_US;
    while (writer.answered < request && !writer.has_finished && os_monotonic_us() < deadline_us)
        os_pause_us(50);
}

void writer_catch_up(void)
{
    writer.has_failed = true;
    wait_for_answer(++writer.asked);
}

void writer_abort(void)
{
    writer.is_aborting = true;
    writer_catch_up();
}

void writer_finish(int exit_status)
{
    writer.exit_status = exit_status;
    writer.is_finishing = true;
    wait_for_answer(UINT64_MAX);
}
