/* Opens and closes the file that -o names. */
#include "analyzer/output.h"

#include <errno.h>
#include <string.h>

#include "analyzer/support.h"
#include "common/text.h"
#include "vlmtrace_format.h"

static bool is_file(const char *path)
{
    return path && strcmp(path, "-") != 0;
}

static _Noreturn void fail(const char *path)
{
    die(EXIT_UNREADABLE, "cannot write %s: %s", is_file(path) ? path : "the report",
        strerror(errno));
}

const char *output_check(const char *path)
{
    if (text_matches("*" VLMT_SUFFIX, path))
        die(EXIT_WRONG_CALL, "-o %s would overwrite a trace; give the report another name", path);
    return path;
}

FILE *output_open(const char *path)
{
    FILE *out = is_file(path) ? fopen(path, "we") : stdout;
    if (!out)
        fail(path);
    return out;
}

void output_close(FILE *out, const char *path)
{
    if (ferror(out) || fclose(out))
        fail(path);
}
