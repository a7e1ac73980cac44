/* The background thread: journal in, chunks and notices out. */
#include "interpose/writer/writer.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "interpose/base/os.h"
#include "interpose/base/thread.h"
#include "interpose/journal/journal.h"
#include "interpose/journal/store.h"
#include "interpose/sampler/sampler.h"
#include "interpose/session/session.h"
#include "interpose/writer/chunks.h"
#include "interpose/writer/epochs.h"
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

    struct notice *notice;
    struct ledger *ledger;
    struct writer_limits limits;
    uint8_t *records;
    uint64_t position; /* of `records` */
    struct record_cursor cursor;
    uint32_t checksum; /* of `records` */
} writer;

static void replay(size_t size)
{
    struct record record;
    writer.cursor.end = writer.records + size;
    while (record_next(&writer.cursor, &record) == RECORD_OK) {
        writer.ledger->now.time_us = writer.cursor.time_us;
        ledger_apply(writer.ledger, &record, writer.cursor.thread);
        notice_record(writer.notice, &record, &writer.cursor);
        epochs_see(&record);
    }
}

static void drain(bool is_last)
{
    bool is_cut;
    uint64_t end;
    if (!journal_poll(is_last, &end, &is_cut))
        return;
    size_t size = end - writer.position;
    size_t seen = (size_t)(writer.cursor.next - writer.records);
    store_read(writer.position + seen, writer.records + seen, size - seen);
    if (size > seen && !is_last) /* for twice what has come since the last look */
        store_warm(end, 2 * (size - seen));
    if (size > seen && !is_cut) {
        writer.checksum = record_checksum_more(seen ? writer.checksum : record_checksum("", 0),
                                               writer.records + seen, size - seen);
        store_seal((uint32_t)size, writer.checksum);
    }

    /* The chunk goes first, so that the hooks can fill the journal during the replay. */
    bool is_stored =
        is_cut &&
        (!size || (chunks_write(VLMT_EVENTS_MAGIC, writer.position, writer.records, size) &&
                   journal_retire(writer.position + size)));
    if (is_stored && is_last)
        journal_remove();
    replay(size);
    if (!is_stored)
        return;
    writer.position += size;
    writer.cursor.next = writer.records;
    if (!is_last && epochs_after_chunk(writer.ledger, writer.position))
        folder_trim(writer.limits.folder, writer.limits.folder_bytes);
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
    folder_trim(writer.limits.folder, writer.limits.folder_bytes);
    for (bool is_last = false; !is_last;) {
        bool is_woken = os_wait(&writer.wake, thinning_is_under_way() ? MILLISECOND_US : TICK_US);
        uint64_t asked = writer.asked;
        is_last =
            writer.is_finishing || (!is_woken && !thinning_is_under_way() && is_last_thread());
        const char *trouble = store_check();
        if (trouble)
            journal_give_up(trouble);
        drain(is_last);
        if (is_last || !tracer_is_on())
            thinning_stop();
        else
            thinning_step();
        if (is_last) {
            notice_exit(writer.notice, writer.exit_status);
        } else {
            store_mark_alive(journal_time_us());
            notice_tick(writer.notice, journal_time_us());
        }
        if (writer.is_aborting)
            notice_flush(writer.notice);
        writer.answered = asked;
    }
    sampler_stop();
    writer.has_finished = true;
    return NULL;
}

int writer_start(struct rules *rules, struct writer_limits limits)
{
    sem_init(&writer.wake, 0, 0);
    journal_open(&writer.wake);
    writer.limits = limits;
    writer.ledger = ledger_new(rules);
    writer.notice = notice_new(writer.ledger);
    writer.cursor.next = writer.records = malloc(store_ring_bytes());
    bool is_ready = writer.ledger && writer.notice && writer.records && chunks_set_up() &&
                    epochs_set_up(limits.file_bytes);
    int error = is_ready ? os_start_thread(run) : ENOMEM;
    writer.has_finished = error != 0;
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

void writer_flush_notice(void)
{
    writer.is_aborting = true;
    if (writer.has_failed)
        writer_catch_up();
}

void writer_finish(int exit_status)
{
    writer.exit_status = exit_status;
    writer.is_finishing = true;
    wait_for_answer(UINT64_MAX);
}

void writer_forget(void)
{
    memset(&writer, 0, sizeof writer);
}
