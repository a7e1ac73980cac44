/* Allocates on many threads until it is killed, and counts its completed calls in a mapped file.
 * Marks that do not compress make the trace reach its cap several times a second. */
#include "../../preload/programs/driver.h"
#include "noise.h"
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vlmtrace.h>

enum {
    THREADS = 8
};

static CUcontext context;
static struct {
    _Atomic uint64_t allocations, frees;
} * completed;

static void *work(void *number)
{
    uint64_t seed = (uintptr_t)number;
    CUdeviceptr held[64] = {0};
    char name[400] = "";
    MUST(cuCtxSetCurrent(context));
    for (;;) {
        CUdeviceptr *slot = &held[noise_below(&seed, COUNT(held))];
        if (*slot) {
            MUST(cuMemFree(*slot));
            completed->frees++;
        }
        *slot = allocate(1 + noise_below(&seed, 4096));
        completed->allocations++;
        for (size_t i = 0; i + 1 < sizeof name; i++)
            name[i] = (char)(1 + noise_below(&seed, 255));
        vlmtrace_mark(name);
    }
    return NULL;
}

int main(void)
{
    int fd = open("completed", O_RDWR | O_CREAT, 0600);
    MUST(ftruncate(fd, sizeof *completed));
    completed = mmap(NULL, sizeof *completed, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    alarm(100);
    context = enter_device(0);
    puts("ready");
    fflush(stdout);
    pthread_t thread;
    for (uintptr_t number = 1; number < THREADS; number++)
        MUST(pthread_create(&thread, NULL, work, (void *)number));
    work(NULL);
}
