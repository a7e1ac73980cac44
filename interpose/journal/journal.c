/* Orders and stamps records, and hands them to the store. */
#include "interpose/journal/journal.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "common/format/traits.h"
#include "interpose/base/os.h"
#include "interpose/base/thread.h"
#include "interpose/journal/store.h"
#include "interpose/session/session.h"

enum {
    /* Counted, not timed, since the whole process may have been stopped. About 10 s. */
    PAUSE_US = 100,
    MAX_PAUSES = 60000,
    SPINS = 200,
    /* Exact times compress badly, so most records get one only when a millisecond has passed. But
     * only time can order the large allocations of processes that share a GPU. */
    EXACT_TIME_COST_US = 16 * MILLISECOND_US,
    EXACT_TIME_BURST_US = 4 * SECOND_US,
};

/* One cache line, which is all that threads pass between them beside the file's own. */
static _Alignas(64) struct {
    _Atomic bool is_locked;
    _Atomic bool is_open;
    uint32_t thread;     /* of the last record; 0 at the start of a chunk */
    uint64_t start, end; /* positions */
    uint64_t time_us;    /* of the last record */
    uint64_t tick;       /* of the kernel, when a tensor's hook last read the clock */
    uint64_t exact_debt_us;
    uint32_t ring_bytes, chunk_bytes;
} journal HOT;

static const char no_answer[] = "the disk does not answer";
static sem_t *wake_writer;
static uint64_t start_us HOT;

/* It is held for nanoseconds, so a mutex's trip through the kernel would cost far more than the
 * wait. Sleeping, which raw system calls keep from being a cancellation point, lets a holder of
 * lower priority run. */
__attribute__((noinline)) static bool wait_for_lock(void)
{
    int error_number = errno;
    bool has_lock = true;
    for (unsigned tries = 0; journal.is_locked || atomic_exchange(&journal.is_locked, true);
         tries++) {
        if (tries < SPINS) {
            os_relax();
            continue;
        }
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = PAUSE_US * 1000L}, NULL);
        if (tries == MAX_PAUSES)
            journal_give_up(no_answer);
        if (!journal.is_open) { /* there is no more to write, and the holder may be stuck */
            has_lock = false;
            break;
        }
    }
    errno = error_number;
    return has_lock;
}

/* Can fail only once the journal is closed. */
static inline bool lock(void)
{
    return !atomic_exchange_explicit(&journal.is_locked, true, memory_order_acquire) ||
           wait_for_lock();
}

static inline void unlock(void)
{
    atomic_store_explicit(&journal.is_locked, false, memory_order_release);
}

void journal_open(sem_t *wake)
{
    wake_writer = wake;
    journal.is_open = true;
    journal.ring_bytes = (uint32_t)store_ring_bytes();
    journal.chunk_bytes = journal.ring_bytes / 2;
}

void journal_start_clock(void)
{
    start_us = os_monotonic_us();
}

uint64_t journal_time_us(void)
{
    return os_monotonic_us() - start_us;
}

static size_t encode_stamp(enum vlmt_record_type type, uint64_t value, uint8_t *out)
{
    return record_encode_head(&(struct record){.type = type, .field = {value}}, out);
}

static uint64_t time_step(enum vlmt_record_type type, uint64_t now_us)
{
    uint64_t step = now_us > journal.time_us ? now_us - journal.time_us : 0;
    if (step && record_has_flag(type, RECORD_IS_TIMED) &&
        (type == VLMT_FAILURE ||
         os_rate_allows(&journal.exact_debt_us, now_us, EXACT_TIME_COST_US, EXACT_TIME_BURST_US)))
        return step;
    return step < MILLISECOND_US ? 0 : step - step % MILLISECOND_US;
}

static size_t encode_stamps(enum vlmt_record_type type, uint64_t now_us, uint8_t *out)
{
    size_t size = 0;
    uint64_t step = time_step(type, now_us);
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

static inline void advance(size_t size)
{
    bool was_small = journal.end - journal.start < journal.chunk_bytes;
    journal.end += size;
    if (was_small && journal.end - journal.start >= journal.chunk_bytes)
        sem_post(wake_writer);
}

bool journal_try_tensor(uint64_t address, uint64_t bytes, uint32_t device, uint32_t stack)
{
    uint64_t tick = os_tick();
    if (!lock())
        return false;
    uint8_t *start = journal.is_open && thread.id &&
                             journal.end - journal.start + STORE_WINDOW_BYTES <= journal.ring_bytes
                         ? store_window(journal.end)
                         : NULL,
            *next = start;
    if (start) {
        if (tick != journal.tick || journal.thread != thread.id) {
            bool is_stale = tick != journal.tick || !journal.thread;
            next += encode_stamps(VLMT_TENSOR, is_stale ? journal_time_us() : 0, next);
            journal.tick = tick;
        }
        __builtin_prefetch(start + STORE_WINDOW_BYTES, 1);
        *next++ = bytes ? VLMT_TENSOR : VLMT_TENSOR_FREE;
        *next++ = bytes ? 4 : 1;
        next = record_put_number(next, address);
        if (bytes)
            next =
                record_put_number(record_put_number(record_put_number(next, bytes), device), stack);
        advance((size_t)(next - start));
        store_commit(journal.end);
    }
    unlock();
    return start;
}

void journal_append(const struct record *record)
{
    if (!thread.id)
        thread.id = (uint32_t)syscall(SYS_gettid);
    uint8_t head[3 * RECORD_MAX_HEAD_BYTES];
    uint64_t now_us = journal_time_us();

    if (!lock())
        return;
    for (int pauses = 0;
         journal.is_open &&
         journal.end - journal.start + sizeof head + record->text_bytes > journal.ring_bytes;
         pauses++) {
        unlock();
        os_pause_us(PAUSE_US);
        if (pauses == MAX_PAUSES)
            journal_give_up(no_answer);
        if (!lock())
            return;
    }
    int error = 0;
    if (journal.is_open) {
        size_t size = encode_stamps(record->type, now_us, head);
        thread.recent_us = journal.time_us;
        size += record_encode_head(record, head + size);
        error = store_append(head, size, record->text, record->text_bytes);
        advance(error ? 0 : size + record->text_bytes);
    }
    unlock();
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

bool journal_poll(bool is_last, uint64_t *end, bool *is_cut)
{
    if (!lock())
        return false;
    *end = journal.end;
    *is_cut = journal.is_open && (is_last || *end - journal.start >= journal.chunk_bytes);
    if (*is_cut)
        journal.thread = 0;
    if (is_last)
        journal.is_open = false;
    unlock();
    return true;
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
        struct store_place place;
        if (!succeeds(store_find_room(size, &place)) || !lock())
            return false;
        error = store_move_ring(place);
        unlock();
    }
    return succeeds(error ? error : store_add_chunk(chunk, size));
}

bool journal_switch_to_copy(void)
{
    if (!lock())
        return false;
    int error = store_switch_to_copy();
    unlock();
    return succeeds(error);
}

bool journal_retire(uint64_t position)
{
    if (!succeeds(store_retire(position)) || !lock())
        return false;
    journal.start = position;
    if (journal.end - journal.start >= journal.chunk_bytes)
        sem_post(wake_writer);
    unlock();
    return true;
}

void journal_give_up(const char *reason)
{
    if (!atomic_exchange(&journal.is_open, false))
        return;
    tracer_stop();
    store_mark(VLMT_STOPPED);
    say("cannot write %s (%s); tracing is off%s.", tracer_path(), reason,
        strstr(reason, "it was") ? "" : ", and what was written stays readable");
}

void journal_remove(void)
{
    if (!lock())
        return;
    store_remove_ring();
    unlock();
}

void journal_forget(void)
{
    memset(&journal, 0, sizeof journal);
}
