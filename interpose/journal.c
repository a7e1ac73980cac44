/* Orders and stamps records, and hands them to the store. */
#include "interpose/journal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "interpose/os.h"
#include "interpose/store.h"
#include "interpose/thread.h"
#include "interpose/tracer.h"

enum {
    /* Counted, not timed, since the whole process may have been stopped. About 10 s. */
    PAUSE_US = 100,
    MAX_PAUSES = 60000,
    /* Exact times compress badly, so most records get one only when a millisecond has passed. But
     * only time can order the large allocations of processes that share a GPU. */
    EXACT_TIME_COST_US = 16 * MILLISECOND_US,
    EXACT_TIME_BURST_US = 4 * SECOND_US,
};

static struct {
    pthread_mutex_t lock;
    sem_t *wake;
    bool is_open;
    size_t ring_bytes, chunk_bytes;
    uint64_t start_us;
    uint64_t start, end; /* positions */
    uint32_t thread;     /* of the last record; 0 at the start of a chunk */
    uint64_t time_us;    /* of the last record */
    uint64_t exact_debt_us;
} journal;

void journal_open(sem_t *wake)
{
    journal.wake = wake;
    journal.is_open = true;
    journal.ring_bytes = store_ring_bytes();
    journal.chunk_bytes = journal.ring_bytes / 2;
}

void journal_start_clock(void)
{
    journal.start_us = os_monotonic_us();
}

uint64_t journal_time_us(void)
{
    return os_monotonic_us() - journal.start_us;
}

static size_t encode_stamp(enum vlmt_record_type type, uint64_t value, uint8_t *out)
{
    return record_encode_head(&(struct record){.type = type, .field = {value}}, out);
}

static uint64_t time_step(const struct record *record, uint64_t now_us)
{
    uint64_t step = now_us > journal.time_us ? now_us - journal.time_us : 0;
    bool is_device_event = record->type >= VLMT_ALLOC && record->type != VLMT_TENSOR &&
                           record->type != VLMT_TENSOR_FREE;
    if (step && is_device_event &&
        (record->type == VLMT_FAILURE ||
         os_rate_allows(&journal.exact_debt_us, now_us, EXACT_TIME_COST_US, EXACT_TIME_BURST_US)))
        return step;
    return step < MILLISECOND_US ? 0 : step - step % MILLISECOND_US;
}

static size_t encode_stamps(const struct record *record, uint64_t now_us, uint8_t *out)
{
    size_t size = 0;
    uint64_t step = time_step(record, now_us);
    journal.time_us += step;
    if (!journal.thread)
        size += encode_stamp(VLMT_CLOCK, journal.time_us, out);
    else if (step)
        size += encode_stamp(VLMT_TICK, step, out);
    if (journal.thread != thread.id)
        size += encode_stamp(VLMT_THREAD, thread.id, out + size);
    journal.thread = thread.id;
    return size;
}

void journal_append(const struct record *record)
{
    if (!thread.id)
        thread.id = (uint32_t)syscall(SYS_gettid);
    uint8_t head[3 * RECORD_MAX_HEAD_BYTES];
    uint64_t now_us = journal_time_us();

    pthread_mutex_lock(&journal.lock);
    for (int pauses = 0;
         journal.is_open &&
         journal.end - journal.start + sizeof head + record->text_bytes > journal.ring_bytes;
         pauses++) {
        pthread_mutex_unlock(&journal.lock);
        os_pause_us(PAUSE_US);
        if (pauses == MAX_PAUSES)
            journal_give_up("the disk does not answer");
        pthread_mutex_lock(&journal.lock);
    }
    int error = 0;
    if (journal.is_open) {
        size_t size = encode_stamps(record, now_us, head);
        size += record_encode_head(record, head + size);
        error = store_append(head, size, record->text, record->text_bytes);
        bool was_small = journal.end - journal.start < journal.chunk_bytes;
        journal.end += error ? 0 : size + record->text_bytes;
        if (was_small && journal.end - journal.start >= journal.chunk_bytes)
            sem_post(journal.wake);
    }
    pthread_mutex_unlock(&journal.lock);
    if (error)
        journal_give_up(strerror(error));
}

void journal_append_text(enum vlmt_record_type type, const char *text)
{
    journal_append(&(struct record){
        .type = type, .text = text, .text_bytes = strnlen(text, VLMT_MAX_TEXT_BYTES)});
}

void journal_note(bool is_gap, const char *format, ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    journal_append(&(struct record){
        .type = VLMT_NOTE, .note = {is_gap}, .text = text, .text_bytes = strlen(text)});
}

uint64_t journal_poll(bool is_last, bool *is_cut)
{
    pthread_mutex_lock(&journal.lock);
    uint64_t end = journal.end;
    *is_cut = journal.is_open && (is_last || end - journal.start >= journal.chunk_bytes);
    if (*is_cut)
        journal.thread = 0;
    if (is_last)
        journal.is_open = false;
    pthread_mutex_unlock(&journal.lock);
    return end;
}

static bool succeeds(int error)
{
    if (error)
        journal_give_up(store_explain(error));
    return !error;
}

bool journal_add_chunk(const void *chunk, size_t size)
{
    int error = 0;
    if (!store_has_room(size)) {
        pthread_mutex_lock(&journal.lock);
        error = store_make_room(size);
        pthread_mutex_unlock(&journal.lock);
    }
    return succeeds(error ? error : store_add_chunk(chunk, size));
}

bool journal_switch_to_copy(void)
{
    pthread_mutex_lock(&journal.lock);
    int error = store_switch_to_copy();
    pthread_mutex_unlock(&journal.lock);
    return succeeds(error);
}

bool journal_retire(uint64_t position)
{
    if (!succeeds(store_retire(position)))
        return false;
    pthread_mutex_lock(&journal.lock);
    journal.start = position;
    if (journal.end - journal.start >= journal.chunk_bytes)
        sem_post(journal.wake);
    pthread_mutex_unlock(&journal.lock);
    return true;
}

void journal_give_up(const char *reason)
{
    pthread_mutex_lock(&journal.lock);
    bool was_open = journal.is_open;
    journal.is_open = false;
    pthread_mutex_unlock(&journal.lock);
    if (!was_open)
        return;
    tracer_stop();
    store_mark(VLMT_STOPPED);
    say("cannot write %s (%s); tracing is off%s.", tracer_path(), reason,
        strstr(reason, "it was") ? "" : ", and what was written stays readable");
}

void journal_remove(void)
{
    pthread_mutex_lock(&journal.lock);
    store_remove_ring();
    pthread_mutex_unlock(&journal.lock);
}

void journal_forget(void)
{
    memset(&journal, 0, sizeof journal);
}
