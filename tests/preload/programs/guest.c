/* Checks from the inside that the tracer leaves the program's own state alone. */
#include "driver.h"
#include "scenario.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void allocate_many(void)
{
    allocate(512);
    for (size_t round = 1; round < 100000; round++)
        MUST(cuMemFree(allocate(1 + round * 7919 % 65536)));
}

/* Prints errno after calls of each sort, for comparison with an untraced run. */
static void errno_after_calls(void)
{
    CUdeviceptr block;
    enter_device(0);
    errno = EDOM;
    block = allocate(MIB);
    MUST(cuMemFree(block));
    free_bytes();
    EXPECT(cuMemAlloc(&block, TOO_MUCH), CUDA_ERROR_OUT_OF_MEMORY);
    fact(errno, "errno");
}

static void before_initialising(void)
{
    CUdeviceptr block;
    int count;
    EXPECT(cuMemAlloc(&block, MIB), CUDA_ERROR_NOT_INITIALIZED);
    EXPECT(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
}

static void without_a_context(void)
{
    CUdeviceptr block;
    unsigned flags;
    int active;
    MUST(cuInit(0));
    EXPECT(cuMemAlloc(&block, MIB), CUDA_ERROR_INVALID_CONTEXT);
    MUST(cuDevicePrimaryCtxGetState(0, &flags, &active));
    EXPECT(active, 0);
}

static void null_outputs(void)
{
    enter_device(0);
    EXPECT(cuMemAlloc(NULL, MIB), CUDA_ERROR_INVALID_VALUE);
    EXPECT(cuMemCreate(NULL, 2 * MIB, NULL, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT(cuArray3DCreate(NULL, NULL), CUDA_ERROR_INVALID_VALUE);
}

/* The signal would end the process if any thread of the tracer's left it unblocked. */
static void signals(void)
{
    sigset_t wanted, blocked;
    int received;
    enter_device(0);
    allocate_many();
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    MUST(sigprocmask(SIG_BLOCK, &wanted, &blocked));
    REQUIRE(!sigismember(&blocked, SIGTERM));
    MUST(kill(getpid(), SIGUSR1));
    MUST(sigwait(&wanted, &received));

    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction action;
        MUST(sigaction(number, NULL, &action));
        REQUIRE(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }
}

/* Puts a file of its own behind every descriptor that leads into the folder in the argument. */
static void reuses_descriptors(void)
{
    struct stat own_status;
    enter_device(0);
    allocate(MIB);
    int own = open("own-file", O_RDWR | O_CREAT, 0600), replaced = 0;
    for (int descriptor = 0; descriptor < 4096; descriptor++) {
        char link[32], target[4096] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
        if (readlink(link, target, sizeof target - 1) > 0 && strstr(target, text_argument(0)))
            replaced += dup2(own, descriptor) == descriptor;
    }
    allocate_many();
    MUST(fstat(own, &own_status));
    fact(replaced, "replaced");
    fact(own_status.st_size, "own_size");
}

/* A write beyond the limit raises SIGXFSZ, which ends a program that does not expect it. */
static void file_size_limit(void)
{
    MUST(cuInit(0));
    MUST(setrlimit(RLIMIT_FSIZE, &(struct rlimit){8192, 8192}));
    enter_device(0);
    allocate_many();
}

MAIN_OF_SCENARIOS(SCENARIO(errno_after_calls), SCENARIO(before_initialising),
                  SCENARIO(without_a_context), SCENARIO(null_outputs), SCENARIO(signals),
                  SCENARIO(reuses_descriptors), SCENARIO(file_size_limit))
