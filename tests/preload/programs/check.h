/* How a test program checks its calls and hands figures to the test that runs it. */
#ifndef CHECK_H
#define CHECK_H

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define MIB ((size_t)1 << 20)
#define TOO_MUCH ((size_t)1 << 40) /* more than any GPU has */
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum {
    BROKEN_STATUS = 99 /* no test expects this exit status */
};

/* Each ends the program unless the call gives the wanted result. */
#define EXPECT(call, wanted) expect((long long)(call), (long long)(wanted), #call, __LINE__)
#define MUST(call) EXPECT(call, 0)
#define REQUIRE(condition) EXPECT(!!(condition), 1)

static inline void expect(long long result, long long wanted, const char *call, int line)
{
    if (result != wanted) {
        fprintf(stderr, "line %d: %s gave %lld, not %lld\n", line, call, result, wanted);
        exit(BROKEN_STATUS);
    }
}

/* Prints `name value` on a line of its own; `name` is a format. */
__attribute__((format(printf, 2, 3))) static inline void fact(long long value, const char *name,
                                                              ...)
{
    va_list parts;
    va_start(parts, name);
    vprintf(name, parts);
    va_end(parts);
    printf(" %lld\n", value);
    fflush(stdout);
}

#endif
