/* Lets a test program hold several small scenarios, of which its first argument picks one. */
#ifndef SCENARIO_H
#define SCENARIO_H

#include "check.h"
#include <string.h>
#include <unistd.h>

struct scenario {
    const char *name;
    void (*play)(void);
};

/* The whole command line; a scenario's own arguments start at index 2. */
static char **arguments;

#define SCENARIO(function)  \
    {                       \
#function, function \
    }

static inline int play(const struct scenario *scenarios, size_t count, char **argv)
{
    arguments = argv;
    alarm(120); /* a hang fails the test instead of stalling it */
    for (size_t index = 0; argv[1] && index < count; index++) {
        if (strcmp(argv[1], scenarios[index].name) == 0) {
            scenarios[index].play();
            return 0;
        }
    }
    fprintf(stderr, "%s has no such scenario\n", argv[0]);
    return BROKEN_STATUS;
}

#define MAIN_OF_SCENARIOS(...)                                    \
    int main(int argc, char **argv)                               \
    {                                                             \
        static const struct scenario scenarios[] = {__VA_ARGS__}; \
        (void)argc;                                               \
        return play(scenarios, COUNT(scenarios), argv);           \
    }

static inline const char *text_argument(int index)
{
    for (int earlier = 0; earlier <= index; earlier++)
        REQUIRE(arguments[2 + earlier]);
    return arguments[2 + index];
}

static inline int number_argument(int index)
{
    return (int)strtol(text_argument(index), NULL, 10);
}

/* Lets the test look at a running program: goes on when the test closes the standard input. */
static inline void pause_for_test(void)
{
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
    }
}

#endif
