/* Prints the entries. */
#include "analyzer/doctor/doctor.h"

#include <stdarg.h>
#include <string.h>

#include "analyzer/render/terminal.h"

enum {
    TEXT_COLUMN = 29
};

static bool has_failed;

void doctor_say(enum health health, const char *subject, const char *layout, ...)
{
    static const char *const words[] = {"ok", "--", "warning", "FAILED"};
    static const enum ink inks[] = {INK_PLAIN, INK_FAINT, INK_BOLD, INK_ALARM};
    char text[2048];
    va_list args;
    va_start(args, layout);
    vsnprintf(text, sizeof text, layout, args);
    va_end(args);
    paragraph_in(inks[health], stdout, format("%-8s%-*s ", words[health], TEXT_COLUMN - 9, subject),
                 TEXT_COLUMN, keep_clean(text, strlen(text)));
    fflush(stdout);
    has_failed |= health == HEALTH_FAILED;
}

bool doctor_has_failed(void)
{
    return has_failed;
}
