/* Prints a message as one line. */
#include "analyzer/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

static void print_line(const char *format, va_list args)
{
    char line[8192];
    vsnprintf(line, sizeof line, format, args);
    char *clean = text_clean(line, strlen(line));
    fprintf(stderr, "vlmtrace: %s\n", clean ? clean : "out of memory");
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
    va_list args;
    va_start(args, format);
    print_line(format, args);
    va_end(args);
    exit(status);
}
