/* One line on stderr, written over itself. */
#include "analyzer/base/progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static uint64_t due_ms;
static int passes;
static bool is_shown;

void progress_show(uint64_t done, uint64_t all)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    uint64_t now_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
    if (!due_ms)
        due_ms = isatty(STDERR_FILENO) ? now_ms + 500 : UINT64_MAX;
    if (now_ms < due_ms)
        return;
    due_ms = now_ms + 100;
    is_shown = true;
    fprintf(stderr, "\rvlmtrace: reading, pass %d, %2.0f%%", (int)passes + 1,
            done < all ? 99.0 * (double)done / (double)all : 99);
}

void progress_end(void)
{
    if (is_shown)
        fputs("\r\033[K", stderr);
    passes += is_shown;
    is_shown = false;
}

void progress_hide(void)
{
    due_ms = UINT64_MAX;
}
