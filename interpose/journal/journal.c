/* Orders and stamps records, and puts them in both rings. */
#include "interpose/journal/journal.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "common/format/traits.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/fault_guard.h"
#include "interpose/base/os.h"
#include "interpose/base/state.h"
#include "interpose/base/thread.h"

enum {
    /* Counted, not timed, since the whole process may have been stopped. About 10 s. */
    PAUSE_US = 100,
    MAX_PAUSES = 60000,
    SPINS = 200,
    WINDOW_BYTES = 128, /* more than a tensor and its stamps take */
    /* Exact times compress badly, so most records get one only when a millisecond has passed. But
     * only time can order the large allocations of processes that share a GPU. */
    EXACT_TIME_COST_US = 16 * MILLISECOND_US,
    EXACT_TIME_BURST_US = 4 * SECOND_US,
};

/* The first cache line is all that threads pass between them beside the rings' own. */
static _Alignas(64) struct {
    _Atomic bool is_locked;
    _Atomic bool is_open;
    uint32_t thread; /* of the last record; 0 at the start of a chunk */
    struct stream_point end;
    uint64_t time_us; /* of the last record */
    uint64_t tick;    /* of the kernel, when a tensor's hook last read the clock */
    uint64_t exact_debt_us;
    struct stream_point start;
    uint8_t *ring;
    uint32_t ring_bytes;
} journal HOT;
AT_FORK_RESET(journal);

static const char no_answer[] = "the trace's disk does not answer";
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

bool journal_open(size_t ring_bytes, sem_t *wake)
{
    wake_writer = wake;
    journal.ring = malloc(ring_bytes);
    journal.ring_bytes = (uint32_t)ring_bytes;
    journal.is_open = journal.ring;
    return journal.is_open;
}

size_t journal_ring_bytes(void)
{
    return journal.ring_bytes;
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

static inline uint64_t used_bytes(void)
{
    return journal.end.position - journal.start.position;
}

static inline bool is_worth_a_chunk(void)
{
    return used_bytes() >= journal.ring_bytes / 2;
}

static inline void advance(size_t size, uint16_t sum)
{
    bool was_small = !is_worth_a_chunk();
    journal.end = (struct stream_point){journal.end.position + size, sum};
    if (was_small && is_worth_a_chunk())
        sem_post(wake_writer);
}

/* Writes to both rings at once. */
struct pen {
    uint8_t *own, *mapped;
    size_t at;
    uint16_t sum;
};

static inline void put_byte(struct pen *pen, uint8_t byte)
{
    pen->own[pen->at] = pen->mapped[pen->at] = byte;
    pen->at++;
    pen->sum = stream_sum(pen->sum, byte);
}

static inline void put_number(struct pen *pen, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        put_byte(pen, (uint8_t)(value | 0x80));
    put_byte(pen, (uint8_t)value);
}

bool journal_try_tensor(uint64_t address, uint64_t bytes, uint32_t device, uint32_t stack)
{
    uint64_t tick = os_tick();
    fault_guard_see_tick(tick);
    if (!fault_guard_covers_thread() || !lock())
        return false;
    size_t at = journal.end.position & (journal.ring_bytes - 1);
    struct pen pen = {journal.ring, ring_file_mapping(), at, journal.end.sum};
    bool can_write = pen.mapped && journal.is_open && thread.id &&
                     (at > used_bytes() ? at : used_bytes()) + WINDOW_BYTES <= journal.ring_bytes;
    if (can_write) {
        if (tick != journal.tick || journal.thread != thread.id) {
            bool is_stale = tick != journal.tick || !journal.thread;
            size_t size =
                encode_stamps(VLMT_TENSOR, is_stale ? journal_time_us() : 0, pen.own + at);
            while (pen.at < at + size)
                put_byte(&pen, pen.own[pen.at]);
            journal.tick = tick;
        }
        __builtin_prefetch(pen.own + at + WINDOW_BYTES, 1);
        __builtin_prefetch(pen.mapped + at + WINDOW_BYTES, 1);
        put_byte(&pen, bytes ? VLMT_TENSOR : VLMT_TENSOR_FREE);
        put_byte(&pen, bytes ? 4 : 1);
        put_number(&pen, address);
        if (bytes) {
            put_number(&pen, bytes);
            put_number(&pen, device);
            put_number(&pen, stack);
        }
        advance(pen.at - at, pen.sum);
        ring_file_commit(journal.end);
    }
    unlock();
    return can_write;
}

static void put_in_own_ring(const void *data, size_t size)
{
    uint8_t *ring = journal.ring;
    size_t at = journal.end.position, mask = journal.ring_bytes - 1;
    uint16_t sum = journal.end.sum;
    for (size_t i = 0; i < size; i++)
        sum = stream_sum(sum, ring[(at + i) & mask] = ((const uint8_t *)data)[i]);
    advance(size, sum);
}

static struct ring whole_ring(void)
{
    return (struct ring){journal.ring, journal.start, journal.end};
}

void journal_append(const struct record *record)
{
    if (!thread.id)
        thread.id = (uint32_t)syscall(SYS_gettid);
    uint8_t head[3 * RECORD_MAX_HEAD_BYTES];
    uint64_t now_us = journal_time_us();
    fault_guard_see_tick(os_tick());

    if (!lock())
        return;
    for (int pauses = 0;
         journal.is_open && used_bytes() + sizeof head + record->text_bytes > journal.ring_bytes;
         pauses++) {
        unlock();
        os_pause_us(PAUSE_US);
        if (pauses == MAX_PAUSES)
            journal_give_up(no_answer);
        if (!lock())
            return;
    }
    if (journal.is_open) {
        uint64_t position = journal.end.position;
        size_t size = encode_stamps(record->type, now_us, head);
        thread.recent_us = journal.time_us;
        put_in_own_ring(head, size + record_encode_head(record, head + size));
        put_in_own_ring(record->text, record->text_bytes);
        struct ring ring = whole_ring();
        ring_file_append(&ring, position);
    }
    unlock();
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

bool journal_poll(bool is_last, struct stream_point *end, bool *is_cut)
{
    if (!lock())
        return false;
    *end = journal.end;
    *is_cut = journal.is_open && (is_last || is_worth_a_chunk());
    if (*is_cut)
        journal.thread = 0;
    if (is_last)
        journal.is_open = false;
    unlock();
    return true;
}

void journal_read(uint64_t position, void *out, size_t size)
{
    size_t at = position & (journal.ring_bytes - 1);
    size_t part = size < journal.ring_bytes - at ? size : journal.ring_bytes - at;
    memcpy(out, journal.ring + at, part);
    memcpy((char *)out + part, journal.ring, size - part);
}

void journal_retire(struct stream_point start)
{
    if (!lock())
        return;
    journal.start = start;
    if (is_worth_a_chunk())
        sem_post(wake_writer);
    unlock();
}

int journal_while_locked(int (*step)(const struct ring *ring))
{
    if (!lock())
        return ETIMEDOUT;
    struct ring ring = whole_ring();
    int result = step(&ring);
    unlock();
    return result;
}

void journal_give_up(const char *reason)
{
    if (!atomic_exchange(&journal.is_open, false))
        return;
    state_tracing = TRACING_OFF;
    ring_file_mark(VLMT_STOPPED, true);
    say("%s; tracing is off, and what was written stays readable.", reason);
}
