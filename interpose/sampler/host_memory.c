/* Host memory, from /proc and /sys/fs/cgroup. */
#include "interpose/sampler/host_memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

enum {
    KIB = 1024,
    FILE_BYTES = 8192
};

/* The number after `label` in a file, or 0. "max", for no limit, is 0 too. */
static uint64_t read_number(const char *folder, const char *name, const char *label)
{
    char path[PATH_MAX + 32];
    size_t size;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    char *text = text_read_file(path, FILE_BYTES, &size);
    const char *found = text ? strstr(text, label) : NULL;
    uint64_t number = found ? strtoull(found + strlen(label), NULL, 10) : 0;
    free(text);
    return number;
}

struct hierarchy {
    const char *marker, *root, *limit, *usage, *reclaimable;
};

/* The limit that binds may be an ancestor's. In a container, the root is the container's own group.
 */
static void read_group(const struct hierarchy *hierarchy, const char *group, struct record *record)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%.*s", hierarchy->root, (int)strcspn(group, "\n"), group);
    for (;; *strrchr(folder, '/') = '\0') {
        uint64_t limit = read_number(folder, hierarchy->limit, "");
        if (limit && limit < record->host.total_bytes &&
            (!record->host.limit_bytes || limit < record->host.limit_bytes)) {
            uint64_t usage = read_number(folder, hierarchy->usage, "");
            uint64_t idle = read_number(folder, "memory.stat", hierarchy->reclaimable);
            record->host.limit_bytes = limit;
            record->host.group_bytes = usage > idle ? usage - idle : 0;
        }
        if (strlen(folder) <= strlen(hierarchy->root))
            break;
    }
}

struct record host_read(void)
{
    static const struct hierarchy hierarchies[] = {
        {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
         "total_inactive_file "},
        {"0::", "/sys/fs/cgroup", "memory.max", "memory.current", "\ninactive_file "},
    };
    struct record record = {.type = VLMT_HOST};
    record.host.total_bytes = KIB * read_number("/proc", "meminfo", "MemTotal:");
    record.host.available_bytes = KIB * read_number("/proc", "meminfo", "MemAvailable:");
    record.host.resident_bytes = KIB * read_number("/proc/self", "status", "VmRSS:");

    size_t size;
    char *groups = text_read_file("/proc/self/cgroup", FILE_BYTES, &size);
    for (size_t i = 0; groups && i < COUNT(hierarchies); i++) {
        const char *found = strstr(groups, hierarchies[i].marker);
        if (found)
            read_group(&hierarchies[i], found + strlen(hierarchies[i].marker), &record);
    }
    free(groups);
    return record;
}
