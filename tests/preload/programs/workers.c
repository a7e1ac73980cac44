/* Starts other processes, as an engine starts its workers, and prints their ids. */
#include "driver.h"
#include "scenario.h"
#include <link.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>

static void expect_exit(pid_t child, int wanted)
{
    int status;
    EXPECT(waitpid(child, &status, 0), child);
    REQUIRE(WIFEXITED(status));
    EXPECT(WEXITSTATUS(status), wanted);
}

static void take(size_t size_mib)
{
    enter_device(0);
    allocate(size_mib * MIB);
}

/* The argument is the MiB to take. */
static void worker(void)
{
    take((size_t)number_argument(0));
}

static void failing_worker(void)
{
    CUdeviceptr block;
    take(2);
    EXPECT(cuMemAlloc(&block, TOO_MUCH), CUDA_ERROR_OUT_OF_MEMORY);
    _exit(1);
}

static pid_t spawn(char *scenario, char *argument)
{
    char *command[] = {arguments[0], scenario, argument, NULL};
    pid_t child;
    MUST(posix_spawn(&child, command[0], NULL, NULL, command, environ));
    return child;
}

/* The parent never uses CUDA, and exits with its first argument. */
static void forked_and_spawned(void)
{
    pid_t forked = fork();
    if (forked == 0) {
        take(2);
        _exit(0);
    }
    pid_t spawned = spawn("worker", "4");
    expect_exit(forked, 0);
    expect_exit(spawned, 0);
    fact(forked, "forked");
    fact(spawned, "spawned");
    exit(number_argument(0));
}

static void one_worker_fails(void)
{
    take(8);
    pid_t failing = spawn("failing_worker", NULL);
    expect_exit(failing, 1);
    fact(failing, "failing");
    exit(1);
}

static void helper_after_cuda(void)
{
    take(8);
    pid_t helper = fork();
    if (helper == 0) {
        CUdeviceptr block;
        REQUIRE(cuMemAlloc(&block, MIB) != CUDA_SUCCESS);
        exit(7);
    }
    expect_exit(helper, 7);
    allocate(2 * MIB);
}

/* A vfork child shares the parent's memory, and with it all of the tracer's state. */
static void vfork_child_exits(void)
{
    take(8);
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): the hazard tested
    if (child == 0)
        _exit(127);
    expect_exit(child, 127);
    allocate(2 * MIB);
    pause_for_test();
}

/* The child outlives its parent, until the test closes the input that they share. */
static void orphan_lives_on(void)
{
    take(8);
    if (fork() == 0) {
        pause_for_test();
        _exit(0);
    }
    pause();
}

static void *allocate_until_exit(void *context)
{
    CUdeviceptr block;
    MUST(cuCtxSetCurrent(context));
    while (cuMemAlloc(&block, MIB) == CUDA_SUCCESS)
        cuMemFree(block);
    return NULL;
}

static int stop_at_first(struct dl_phdr_info *object, size_t size, void *unused)
{
    return object || size || unused;
}

/* The loader's list is what dlopen and C++ exceptions lock. */
static void forks_while_allocating(void)
{
    pthread_t thread;
    MUST(pthread_create(&thread, NULL, allocate_until_exit, enter_device(0)));
    for (int round = 0; round < 400; round++) {
        pid_t child = fork();
        if (child == 0) {
            CUdeviceptr block;
            alarm(60);
            dl_iterate_phdr(stop_at_first, NULL);
            REQUIRE(cuMemAlloc(&block, MIB) != CUDA_SUCCESS);
            exit(0);
        }
        expect_exit(child, 0);
    }
}

/* As engines do to set their title in `ps`. */
static void overwrites_its_arguments(void)
{
    for (char **argument = arguments; *argument; argument++)
        memset(*argument, 'x', strlen(*argument));
    take(2);
}

MAIN_OF_SCENARIOS(SCENARIO(worker), SCENARIO(failing_worker), SCENARIO(forked_and_spawned),
                  SCENARIO(one_worker_fails), SCENARIO(helper_after_cuda),
                  SCENARIO(vfork_child_exits), SCENARIO(orphan_lives_on),
                  SCENARIO(forks_while_allocating), SCENARIO(overwrites_its_arguments))
