/* The few things that the tracer asks of the system everywhere: time, threads and stderr. */
#pragma once

#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum {
    MILLISECOND_US = 1000,
    SECOND_US = 1000 * 1000
};

uint64_t os_monotonic_us(void);

/* clock_gettime, or the kernel's own code behind it, which saves a hook a cold page of libc. */
extern int (*_Atomic os_read_clock)(clockid_t clock, struct timespec *now);

/* Changes with each tick of the kernel, which is every 1 to 10 ms. It is only a read of memory,
 * while the processor's counter costs a tenth of a tensor's hook. */
static inline uint64_t os_tick(void)
{
    struct timespec now = {0};
    os_read_clock(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec << 30 | (uint64_t)now.tv_nsec;
}

/* For the body of a spin. */
static inline void os_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}

/* Whether the 8 bytes there can be read. Changes errno. */
bool os_is_readable(uintptr_t address);

void os_pause_us(long microseconds);

/* Returns false if the time ran out. */
bool os_wait(sem_t *semaphore, long microseconds);

/* Starts a detached thread that takes none of the program's signals. Returns 0 or errno. */
int os_start_thread(void *(*function)(void *));

/* Allows one event in `cost_us` on average, and bursts worth `burst_us`. `debt_until_us` starts at
 * 0 and is the caller's to guard. */
static inline bool os_rate_allows(uint64_t *debt_until_us, uint64_t now_us, uint64_t cost_us,
                                  uint64_t burst_us)
{
    if (*debt_until_us > now_us + burst_us)
        return false;
    *debt_until_us = (*debt_until_us > now_us ? *debt_until_us : now_us) + cost_us;
    return true;
}

/* Call at load. If stderr is closed then, descriptor 2 will be some file of the program's. */
void os_note_stderr(void);

/* Writes to stderr without stdio's locks. A closed pipe raises no signal. */
void os_write_stderr(const char *text);

/* Writes one line, prefixed "vlmtrace: ". */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
