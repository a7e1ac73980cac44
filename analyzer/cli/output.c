/* Opens and closes the file that -o names. */
#include "analyzer/cli/output.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/base/list.h"
#include "analyzer/render/terminal.h"
#include "common/base/text.h"
#include "common/settings/launch.h"
#include "vlmtrace_format.h"

static bool is_file(const char *path)
{
    return path && strcmp(path, "-") != 0;
}

static _Noreturn void fail(const char *path)
{
    die(EXIT_UNREADABLE, "cannot write %s: %s", is_file(path) ? path : "to the standard output",
        strerror(errno));
}

const char *output_check(const char *path)
{
    if (text_matches("*" VLMT_SUFFIX "|*" LAUNCH_STATUS_SUFFIX, path))
        die(EXIT_WRONG_CALL, "-o %s would overwrite a trace; give the report another name", path);
    return path;
}

/* Text under one of these names would not open. Any other name, such as report.log, gets text. */
static const char foreign_endings[] =
    "pdf|ps|eps|rtf|doc|docx|odt|ppt|pptx|xls|xlsx|ods|csv|tsv|xml|yaml|yml|toml|jsonl|ipynb|"
    "png|jpg|jpeg|gif|webp|svg|zip|tar|tgz|gz|bz2|xz|zst|7z|pickle|pkl|parquet";

void output_refuse_foreign(const char *path, const char *names)
{
    const char *dot = is_file(path) ? strrchr(text_base_name(path), '.') : NULL;
    if (!dot)
        return;
    const char *ending = text_lower(keep(strdup(dot)), dot, strlen(dot)) + 1;
    if (text_matches(foreign_endings, ending))
        die(EXIT_WRONG_CALL,
            "-o %s: cannot write a .%s file. Name a .html, .txt or .json file, or give --format "
            "%s%s",
            path, ending, names,
            strcmp(ending, "pdf") ? "" : ". For a PDF, print the .html file from a browser");
}

static text_list spared;

void output_spare(const char *input)
{
    *LIST_ADD(spared) = input;
}

void output_protect(const char *path, struct operands inputs)
{
    struct stat output, input;
    for (size_t i = 0; i < inputs.count; i++)
        output_spare(inputs.words[i]);
    if (!is_file(path) || stat(path, &output))
        return;
    FOR_EACH (name, spared)
        if (!stat(*name, &input) && input.st_dev == output.st_dev && input.st_ino == output.st_ino)
            die(EXIT_WRONG_CALL, "-o %s would overwrite the input; give it another name", path);
}

static const char *unfinished;

/* Half a report could pass for a whole one. */
static void remove_unfinished(void)
{
    struct stat status;
    if (!lstat(unfinished, &status) && S_ISREG(status.st_mode))
        unlink(unfinished);
}

FILE *output_open(const char *path)
{
    FILE *out = is_file(path) ? fopen(path, "we") : stdout;
    if (!out)
        fail(path);
    if (out != stdout) {
        unfinished = path;
        error_set_clean_up(remove_unfinished);
    }
    terminal_choose_colour(out);
    return out;
}

void output_close(FILE *out, const char *path)
{
    if (ferror(out) || (out == stdout ? fflush(out) : fclose(out)))
        fail(path);
    error_set_clean_up(NULL);
}
