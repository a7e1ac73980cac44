/* Prints a message as one line. */
#include "analyzer/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/text.h"

static void (*_Atomic clean_up)(void);

void error_set_clean_up(void (*function)(void))
{
    clean_up = function;
}

static void run_clean_up(void)
{
    void (*function)(void) = clean_up;
    if (function)
        function();
}

void die_for_lack_of_memory(void)
{
    static const char line[] = "vlmtrace: this command itself ran out of memory, and has no "
                               "result. Raise its limit, or run it on a machine with more.\n";
    run_clean_up();
    (void)!write(STDERR_FILENO, line, sizeof line - 1);
    _exit(EXIT_UNREADABLE);
}

static void print_line(const char *format, va_list args)
{
    char line[8192];
    vsnprintf(line, sizeof line, format, args);
    char *clean = text_clean(line, strlen(line));
    if (!clean)
        die_for_lack_of_memory();
    fprintf(stderr, "vlmtrace: %s\n", clean);
    free(clean);
}

void warn(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line(format, args);
    va_end(args);
}

void die(enum exit_status status, const char *format, ...)
{
    run_clean_up();
    va_list args;
    va_start(args, format);
    print_line(format, args);
    va_end(args);
    _exit(status);
}
