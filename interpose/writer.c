/* The background thread: journal in, chunks and notices out. */
#include "interpose/writer.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "common/text.h"
#include "interpose/journal.h"
#include "interpose/notice.h"
#include "interpose/os.h"
#include "interpose/sampler.h"
#include "interpose/store.h"
#include "interpose/thread.h"

enum {
    TICK_US = 250 * MILLISECOND_US,
    PATIENCE_US = 2 * SECOND_US, /* the longest that the program waits for this thread */
    PACKED_BYTES = sizeof(struct vlmt_chunk) + ZSTD_COMPRESSBOUND(STORE_RING_BYTES),
};

static struct {
    sem_t wake;
    _Atomic uint64_t asked, answered; /* requests to catch up */
    _Atomic bool has_failed, is_aborting, is_finishing, has_finished;
    _Atomic int exit_status;

    struct notice *notice;
    ZSTD_CCtx *compressor;
    uint8_t *records, *packed;
    uint64_t position; /* of `records` */
    struct record_cursor cursor;
    uint32_t checksum; /* of `records` */
} writer;

/* Returns the size of the frame, or zstd's error. A cut file can be read up to its last whole
 * block, so the first blocks are small. */
static size_t compress(size_t size, ZSTD_outBuffer out)
{
    for (ZSTD_inBuffer in = {.src = writer.records}; in.size < size;) {
        size_t block = 256 + (writer.position + in.size) / 4;
        in.size = size - in.size > block ? in.size + block : size;
        size_t left = ZSTD_compressStream2(writer.compressor, &out, &in,
                                           in.size < size ? ZSTD_e_flush : ZSTD_e_end);
        if (ZSTD_isError(left))
            return left;
    }
    return out.pos;
}

static bool write_chunk(size_t size)
{
    struct vlmt_chunk chunk = {
        .magic = VLMT_CHUNK_MAGIC, .position = writer.position, .record_bytes = (uint32_t)size};
    size_t packed = compress(
        size, (ZSTD_outBuffer){writer.packed + sizeof chunk, PACKED_BYTES - sizeof chunk, 0});
    if (ZSTD_isError(packed)) {
        journal_give_up(ZSTD_getErrorName(packed));
        return false;
    }
    chunk.packed_bytes = (uint32_t)packed;
    chunk.checksum = record_checksum(&chunk, offsetof(struct vlmt_chunk, checksum));
    memcpy(writer.packed, &chunk, sizeof chunk);
    return journal_retire(writer.packed, sizeof chunk + packed, writer.position + size);
}

static void drain(bool is_last)
{
    bool is_cut;
    size_t size = journal_poll(is_last, &is_cut) - writer.position;
    size_t seen = (size_t)(writer.cursor.next - writer.records);
    store_read(writer.position + seen, writer.records + seen, size - seen);
    if (size > seen) {
        writer.checksum = record_checksum_more(seen ? writer.checksum : record_checksum("", 0),
                                               writer.records + seen, size - seen);
        store_seal((uint32_t)size, writer.checksum);
    }

    /* The chunk goes first, so that the hooks can fill the journal during the replay. */
    bool is_stored = is_cut && (!size || write_chunk(size));
    if (is_stored && is_last)
        journal_remove();

    struct record record;
    writer.cursor.end = writer.records + size;
    while (record_next(&writer.cursor, &record) == RECORD_OK)
        notice_record(writer.notice, &record, &writer.cursor);
    if (is_stored) {
        writer.position += size;
        writer.cursor.next = writer.records;
    }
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
    for (bool is_last = false; !is_last;) {
        bool is_alone = !os_wait(&writer.wake, TICK_US) && is_last_thread();
        uint64_t asked = writer.asked;
        is_last = writer.is_finishing || is_alone;
        drain(is_last);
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

int writer_start(struct rules *rules)
{
    sem_init(&writer.wake, 0, 0);
    journal_open(&writer.wake);
    writer.notice = notice_new(rules);
    writer.compressor = ZSTD_createCCtx();
    writer.cursor.next = writer.records = malloc(STORE_RING_BYTES);
    writer.packed = malloc(PACKED_BYTES);
    int error = ENOMEM;
    if (writer.notice && writer.compressor && writer.records && writer.packed) {
        ZSTD_CCtx_setParameter(writer.compressor, ZSTD_c_checksumFlag, 1);
        ZSTD_CCtx_setParameter(writer.compressor, ZSTD_c_windowLog, 19);
        error = os_start_thread(run);
    }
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
