/* Lets a program under callgrind say which part of it to count. */
#include <valgrind/callgrind.h>

void counting_start(void)
{
    CALLGRIND_START_INSTRUMENTATION;
}

void counting_stop(void)
{
    CALLGRIND_DUMP_STATS;
    CALLGRIND_STOP_INSTRUMENTATION;
}
