/* When samples are taken, and how the program's exit and forks keep clear of them. */
#include "interpose/sampler/sampler.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/settings/settings.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/os.h"
#include "interpose/base/state.h"
#include "interpose/base/thread.h"
#include "interpose/facts/model_info.h"
#include "interpose/observe/observe.h"

enum {
    PERIOD_US = SECOND_US,
    PATIENCE_US = SECOND_US
};

static struct {
    const struct gpu_monitor *monitor;
    struct sample_state *state;
    pid_t pid;
    sem_t wake;
    bool is_monitor_allowed;
    _Atomic uint64_t watched;
    _Atomic uint64_t asked, answered;
    _Atomic int pauses;
    _Atomic bool is_running, is_busy, is_stopping, is_slow, has_no_context;
    _Atomic bool is_stale, is_in_monitor, has_complained;
} sampler;

static bool has_answered(void)
{
    return sampler.answered >= sampler.asked || !sampler.is_running;
}

static bool is_idle(void)
{
    return !sampler.is_busy;
}

static void wait_until(bool (*is_done)(void))
{
    uint64_t deadline_us = os_monotonic_us() + PATIENCE_US;
    while (!is_done() && !sampler.is_slow) {
        os_pause_us(100);
        if (os_monotonic_us() <= deadline_us)
            continue;
        sampler.is_slow = true;
        if (sampler.is_in_monitor && !atomic_exchange(&sampler.has_complained, true))
            say("%s does not answer; going on without it. %s=0 leaves it alone.",
                sampler.monitor->name, settings[SETTING_NVML].variable);
    }
}

void sampler_catch_up(bool has_no_context)
{
    if (!sampler.is_running)
        return;
    sampler.has_no_context = has_no_context;
    sampler.asked++;
    sem_post(&sampler.wake);
    wait_until(has_answered);
    sampler.has_no_context = false;
}

void sampler_stop(void)
{
    sampler.is_stopping = true;
    if (sampler.is_running)
        sem_post(&sampler.wake);
}

/* The monitor's destructors must not run under a call into it. A short run gets its one sample
 * here. */
static void before_exit(void)
{
    if (!sampler.is_running || sampler.pid != getpid())
        return;
    struct visit visit;
    thread_step_in(&visit);
    wait_until(has_answered);
    sampler_stop();
    wait_until(is_idle);
    thread_step_out(&visit);
}

void sampler_pause(void)
{
    sampler.pauses++;
    wait_until(is_idle);
}

void sampler_resume(void)
{
    sampler.pauses--;
}

/* The flag goes up before the check, and the other side does the reverse, so one sees the other. */
static bool begin_work(void)
{
    for (;; os_pause_us(MILLISECOND_US)) {
        if (state_tracing == TRACING_OFF)
            return false;
        sampler.is_busy = true;
        if (!sampler.pauses && !sampler.is_stopping)
            return true;
        sampler.is_busy = false;
        if (sampler.is_stopping)
            return false;
    }
}

static bool open_monitor(void)
{
    const char *trouble = sampler.monitor->open();
    if (trouble)
        say("cannot use %s (%s), so other processes on the GPU will not be named.",
            sampler.monitor->name, trouble);
    else
        atexit(before_exit); /* again, to come before the handlers that it has added */
    return !trouble;
}

static void *run(void *unused)
{
    (void)unused;
    thread.is_inside = true;
    pthread_setname_np(pthread_self(), "vlmtrace-sample");
    for (bool is_first = true, has_monitor = false; begin_work(); is_first = false) {
        uint64_t asked = sampler.asked;
        if (atomic_exchange(&sampler.is_stale, false))
            sample_repeat(sampler.state);
        sample_host(sampler.state, asked > sampler.answered);
        sampler.is_in_monitor = true;
        if (is_first && sampler.is_monitor_allowed)
            has_monitor = open_monitor();
        if (has_monitor)
            sample_gpus(sampler.state, sampler.watched, asked > sampler.answered,
                        sampler.has_no_context);
        sampler.is_in_monitor = false;
        model_info_record();
        observe_readiness();
        sampler.answered = asked;
        sampler.is_busy = sampler.is_slow = false;
        os_wait(&sampler.wake, PERIOD_US);
    }
    sampler.is_running = false;
    return NULL;
}

void sampler_allow_monitor(bool is_allowed)
{
    sampler.is_monitor_allowed = is_allowed;
}

void sampler_start(const struct gpu_monitor *monitor, const struct visible_gpu *gpus,
                   uint32_t count)
{
    sampler.pid = getpid();
    sampler.monitor = monitor;
    sampler.state = sample_begin(monitor, gpus, count);
    sem_init(&sampler.wake, 0, 0);
    sampler.asked = 1;
    sampler.is_running = true;
    if (!sampler.state || atexit(before_exit) || os_start_thread(run))
        sampler.is_running = false;
}

void sampler_watch(uint32_t device)
{
    sampler.watched |= (uint64_t)1 << device;
    if (sampler.is_running) {
        sampler.asked++;
        sem_post(&sampler.wake);
    }
}

void sampler_refresh(void)
{
    sampler.is_stale = true;
    if (sampler.is_running)
        sem_post(&sampler.wake);
}

bool sampler_is_running(void)
{
    return sampler.is_running;
}

AT_FORK_RESET(sampler);
