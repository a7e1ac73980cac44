/* A forked child starts with no trace, so each module says here what it must forget. The linker
 * gathers the list, which is therefore whole before any constructor has run. */
#pragma once

#include <stddef.h>

struct at_fork {
    void *memory;
    size_t size;
    void (*function)(void);
};

#define AT_FORK_ROW(name, ...)                        \
    __attribute__((used, section("vlmtrace_at_fork"), \
                   aligned(8))) static struct at_fork at_fork_##name = {__VA_ARGS__}

/* At file scope, in no particular order. The first fills a variable with zeros. */
#define AT_FORK_RESET(variable) AT_FORK_ROW(variable, (void *)&(variable), sizeof(variable), NULL)
#define AT_FORK_CALL(function) AT_FORK_ROW(function, NULL, 0, function)

/* In the child. */
void at_fork_run(void);
