/* Reads word by word, so that a long prompt does not hide the flags that follow it. */
#include "interpose/facts/arguments.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/settings/redact.h"

enum {
    MAX_WORDS = 1024,
    MAX_WORD_BYTES = 4096,
    MAX_FLAG_BYTES = 128
};

static char *shortened(const char *word)
{
    size_t flag_length = strcspn(word, "=");
    char *result;
    if (*word != '-' || flag_length > MAX_FLAG_BYTES)
        return strdup(REDACTED);
    return asprintf(&result, "%.*s=" REDACTED, (int)flag_length, word) < 0 ? NULL : result;
}

struct arguments arguments_of(pid_t pid)
{
    char path[64] = "/proc/self/cmdline", *word = NULL;
    if (pid)
        snprintf(path, sizeof path, "/proc/%d/cmdline", (int)pid);
    FILE *file = fopen(path, "re");
    struct arguments arguments = {.words = file ? calloc(MAX_WORDS, sizeof(char *)) : NULL};
    size_t capacity = 0;
    for (ssize_t size; arguments.words && arguments.count < MAX_WORDS &&
                       (size = getdelim(&word, &capacity, '\0', file)) > 0;) {
        char *copy = arguments.count == MAX_WORDS - 1 ? strdup(REDACTED)
                     : size > MAX_WORD_BYTES          ? shortened(word)
                                                      : strdup(word);
        if (!copy)
            break;
        arguments.words[arguments.count++] = copy;
    }
    free(word);
    if (file)
        fclose(file);
    return arguments;
}

void arguments_free(struct arguments *arguments)
{
    while (arguments->count)
        free(arguments->words[--arguments->count]);
    free(arguments->words);
    arguments->words = NULL;
}

/* The line is "PID (NAME) STATE PARENT ...", and the name may hold anything. */
pid_t arguments_parent_of(pid_t pid)
{
    if (!pid)
        return getppid();
    char path[64];
    size_t size;
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    char *line = text_read_file(path, 256, &size);
    const char *end = line ? strrchr(line, ')') : NULL;
    long parent = end && strlen(end) > strlen(") S ") ? strtol(end + strlen(") S "), NULL, 10) : 0;
    free(line);
    return (pid_t)parent;
}
