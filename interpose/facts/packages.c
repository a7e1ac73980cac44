/* Reads versions from the names of files, so that no code of the program's has to run. */
#include "interpose/facts/packages.h"

#include <dirent.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "interpose/base/at_fork.h"
#include "interpose/facts/process_info.h"

enum {
    MAX_PACKAGES = 128
};
static _Atomic uint64_t seen[MAX_PACKAGES];

static bool is_first_sight(const char *path, size_t length)
{
    uint64_t id = hash_bytes(path, length) | 1;
    for (int i = 0; i < MAX_PACKAGES; i++) {
        uint64_t known = seen[i];
        if (!known && atomic_compare_exchange_strong(&seen[i], &known, id))
            return true;
        if (known == id)
            break;
    }
    return false;
}

static void record(const char *name, size_t name_length, const char *version, size_t version_length)
{
    char text[256];
    snprintf(text, sizeof text, "%.*s %.*s", (int)name_length, name, (int)version_length, version);
    process_info_record_fact("package", text);
}

void packages_see_source(const char *path)
{
    const char *name = strstr(path, "-packages/");
    name = name ? name + strlen("-packages/") : "";
    size_t length = strcspn(name, "/");
    if (!name[length] || !is_first_sight(path, (size_t)(name - path) + length))
        return;

    char *folder = strndup(path, (size_t)(name - path));
    DIR *entries = folder ? opendir(folder) : NULL;
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        const char *version = entry->d_name + length + 1;
        if (!strncasecmp(entry->d_name, name, length) && entry->d_name[length] == '-' &&
            text_matches("*.dist-info", version))
            record(name, length, version, strlen(version) - strlen(".dist-info"));
    }
    if (entries)
        closedir(entries);
    free(folder);
}

void packages_see_library(const char *path)
{
    char *real = *path && is_first_sight(path, strlen(path)) ? realpath(path, NULL) : NULL;
    const char *name = real ? text_base_name(real) : "", *suffix = strstr(name, ".so.");
    if (suffix)
        record(name, (size_t)(suffix - name), suffix + strlen(".so."),
               strlen(suffix + strlen(".so.")));
    free(real);
}

AT_FORK_RESET(seen);
