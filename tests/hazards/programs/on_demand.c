/* Starts up like a server, and then does what each line of its input says, answering `ready`:
 *
 *     work N   N rounds of tensors, a block, and 400 bytes that do not compress
 *     spin     such rounds until the next line comes
 *     block    blocks every signal
 *     hide     does so without libc
 *     ignore   ignores SIGBUS
 *     close    closes every descriptor above stderr
 *     free     frees a tensor, which is the shortest way to the trace
 *     fail     an image runs out of memory, and it goes on
 *     abort    SIGABRT
 *     kill     SIGKILL
 *
 * At the end of its input it exits with 1 if an image has failed. */
#include "../../preload/programs/c10.h"
#include "hazard.h"
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

static const struct c10_device gpu = {C10_CUDA, 0};
static CUdeviceptr scratch;
static long long tensors;

static void use_tensor(CUdeviceptr address, size_t bytes, bool is_kept)
{
    c10_report_usage((void *)address, (int64_t)bytes, 0, 0, gpu);
    if (!is_kept)
        c10_report_usage((void *)address, -(int64_t)bytes, 0, 0, gpu);
    tensors++;
}

void load_weights(void);
void load_weights(void)
{
    vlmtrace_set_phase("llm_weights");
    use_tensor(allocate(4096 * MIB), 4096 * MIB, true);
}

static void start_up(void)
{
    begin();
    load_weights();
    vlmtrace_set_phase("vision_activations");
    MUST(cuMemFree(allocate(1024 * MIB)));
    vlmtrace_set_phase("kv_cache");
    allocate(2048 * MIB);
    vlmtrace_set_phase("llm_activations");
    scratch = allocate(32 * MIB);
}

static void work(void)
{
    static uint64_t seed = 1;
    make_noise();
    use_tensor(scratch, 512 * (1 + noise_below(&seed, 4096)), false);
}

static void fail(void)
{
    CUdeviceptr block;
    vlmtrace_set_phase("vision_activations");
    allocate(1024 * MIB);
    EXPECT(cuMemAlloc(&block, 2048 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    c10_report_out_of_memory(2048 * MIB, 0, 0, gpu);
    vlmtrace_set_phase("llm_activations");
}

int main(void)
{
    bool has_failed = false;
    char line[64];
    sigset_t all;
    sigfillset(&all);
    setvbuf(stdin, NULL, _IONBF, 0);
    start_up();
    while (puts("ready"), fflush(stdout), fgets(line, sizeof line, stdin)) {
        for (long rounds = strncmp(line, "work ", 5) ? 0 : strtol(line + 5, NULL, 10); rounds--;)
            work();
        while (!strcmp(line, "spin\n") && !poll(&(struct pollfd){0, POLLIN, 0}, 1, 0))
            work();
        if (!strcmp(line, "block\n"))
            MUST(pthread_sigmask(SIG_BLOCK, &all, NULL));
        if (!strcmp(line, "hide\n"))
            MUST(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof(uint64_t)));
        if (!strcmp(line, "ignore\n"))
            signal(SIGBUS, SIG_IGN);
        for (int fd = 3; !strcmp(line, "close\n") && fd < 1024; fd++)
            close(fd);
        if (!strcmp(line, "free\n"))
            c10_report_usage((void *)scratch, -512, 0, 0, gpu);
        if (!strcmp(line, "abort\n"))
            abort();
        if (!strcmp(line, "fail\n") && (has_failed = true))
            fail();
        fact(tensors, "tensors");
        if (!strcmp(line, "kill\n") && !fflush(stdout))
            raise(SIGKILL);
    }
    return has_failed;
}
