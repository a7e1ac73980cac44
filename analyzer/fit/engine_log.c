/* Goes through the log a line at a time. */
#include "analyzer/fit/engine_log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/base/arena.h"
#include "common/base/text.h"

#define POST_MORTEM_STARTS \
    "Exited with status *|Killed by signal *|A process was killed*|The trace stops after *"

enum {
    LINE_BYTES = 4096,
    SHOWN_BYTES = 300
};

/* It may have commas between its thousands. */
static double number_at(const char *text)
{
    char digits[32];
    size_t count = 0;
    for (text += strspn(text, " =:"); *text && strchr("0123456789.,", *text); text++)
        if (*text != ',' && count + 1 < sizeof digits)
            digits[count++] = *text;
    digits[count] = '\0';
    return strtod(digits, NULL);
}

double engine_log_number(const char *path, const char *words)
{
    FILE *log = words ? fopen(path, "re") : NULL;
    double number = 0;
    for (char line[LINE_BYTES]; log && fgets(line, sizeof line, log);) {
        const char *at = strstr(line, words);
        if (at && number_at(at + strlen(words)) > 0)
            number = number_at(at + strlen(words));
    }
    if (log)
        fclose(log);
    return number;
}

/* Where "ValueError: " begins, if the line has such a word. */
static const char *exception_in(const char *line)
{
    const char *at = strstr(line, "Error: ");
    while (at && at > line && at[-1] != ' ')
        at--;
    return at;
}

/* The first exception brought the others on. The tracer's own report, which follows, is not read.
 */
const char *engine_log_error(const char *path)
{
    FILE *log = fopen(path, "re");
    char last[LINE_BYTES] = "", line[LINE_BYTES];
    bool is_in_traceback = false, is_found = false;
    while (log && !is_found && fgets(line, sizeof line, log)) {
        line[strcspn(line, "\r\n")] = '\0';
        if (text_matches("vlmtrace: *|" POST_MORTEM_STARTS, line) &&
            !text_matches("vlmtrace: cannot run *", line))
            break;
        is_in_traceback |= strstr(line, "Traceback (most") && !strstr(line, "WARNING");
        is_found =
            (is_in_traceback && exception_in(line)) || text_matches("simulated GPU: *", line);
        if (line[strspn(line, " ")])
            snprintf(last, sizeof last, "%s",
                     is_found && exception_in(line) ? exception_in(line) : line);
    }
    if (log)
        fclose(log);
    return clip(keep_clean(last, strlen(last)), SHOWN_BYTES);
}
