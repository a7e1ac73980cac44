/* The background thread: journal in, chunks and notices out. */
#include "interpose/writer.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <zstd.h>

#include "common/text.h"
#include "interpose/journal.h"
#include "interpose/notice.h"
#include "interpose/os.h"
#include "interpose/store.h"
#include "interpose/thread.h"

enum {
    TICK_NS = 250 * 1000 * 1000,
    PATIENCE_US = 2 * SECOND_US, /* the longest that the program waits for this thread */
    STACK_BYTES = 2 << 20, /* the demangler is greedy, and the program's TLS comes out of it */
    PACKED_BYTES = sizeof(struct vlmt_chunk) + ZSTD_COMPRESSBOUND(STORE_RING_BYTES),
};

static struct {
    sem_t wake;
    _Atomic uint64_t asked, answered; /* requests to catch up */
    _Atomic bool is_finishing, has_finished;
    _Atomic int exit_status;

    struct notice *notice;
    ZSTD_CCtx *compressor;
    uint8_t *records, *packed;
    uint64_t position; /* of `records` */
    struct record_cursor cursor;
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

/* A program may end by letting each thread exit. This one must not keep it alive. */
static bool is_last_thread(void)
{
    size_t size;
    char *status = text_read_file("/proc/self/status", 4096, &size);
    bool is_last = status && strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t2\n");
    free(status);
    return is_last;
}

/* Returns false if a whole tick passed with nothing to do. */
static bool wait_for_work(void)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += TICK_NS;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    return !sem_timedwait(&writer.wake, &until) || errno != ETIMEDOUT;
}

static void *run(void *unused)
{
    (void)unused;
    thread.is_inside = true;
    pthread_setname_np(pthread_self(), "vlmtrace");
    for (bool is_last = false; !is_last;) {
        bool is_alone = !wait_for_work() && is_last_thread();
        uint64_t asked = writer.asked;
        is_last = writer.is_finishing || is_alone;
        drain(is_last);
        if (is_last) {
            notice_exit(writer.notice, writer.exit_status);
        } else {
            store_mark_alive(journal_time_us());
            notice_tick(writer.notice, journal_time_us());
        }
        writer.answered = asked;
    }
    writer.has_finished = true;
    return NULL;
}

static int start_thread(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    size_t stack_bytes;
    if (!pthread_attr_getstacksize(&attributes, &stack_bytes) && stack_bytes < STACK_BYTES)
        pthread_attr_setstacksize(&attributes, STACK_BYTES);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t unused;
    int error = pthread_create(&unused, &attributes, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error;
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
        error = start_thread();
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
    wait_for_answer(++writer.asked);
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
