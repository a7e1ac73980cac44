/* Makes enough allocations, of ever different sizes, to turn the journal over many times. */
#include "driver.h"
#include "scenario.h"
#include <pthread.h>
#include <signal.h>

static CUcontext context;

/* Keeps its first block, so that the rest share its page and cost the driver little. */
static void *churn(void *rounds)
{
    MUST(cuCtxSetCurrent(context));
    allocate(512);
    for (size_t round = 1; round < (size_t)rounds; round++)
        MUST(cuMemFree(allocate(1 + round * 7919 % 65536)));
    return NULL;
}

/* The arguments are the number of threads and the rounds of each. */
static void threads(void)
{
    pthread_t workers[16];
    int count = number_argument(0);
    REQUIRE(count <= (int)COUNT(workers));
    context = enter_device(0);
    for (int index = 0; index < count; index++)
        MUST(pthread_create(&workers[index], NULL, churn, (void *)(size_t)number_argument(1)));
    for (int index = 0; index < count; index++)
        MUST(pthread_join(workers[index], NULL));
}

static void threads_then_kill(void)
{
    threads();
    raise(SIGKILL);
}

static void until_killed(void)
{
    context = enter_device(0);
    churn((void *)(size_t)number_argument(0));
    puts("ready");
    fflush(stdout);
    for (;;)
        MUST(cuMemFree(allocate(512)));
}

MAIN_OF_SCENARIOS(SCENARIO(threads), SCENARIO(threads_then_kill), SCENARIO(until_killed))
