/* Lists a folder's launches, and removes those that matter least. */
#include "interpose/writer/retention.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/format/header.h"
#include "common/format/record.h"
#include "common/settings/launch.h"
#include "interpose/journal/disk.h"
#include "interpose/journal/ring_file.h"

enum {
    RAN_OUT = 1,
    ENDED_BADLY = 2,
    SPARED = 4,
};

struct entry {
    char name[96];
    struct launch_tag tag;
    uint64_t bytes;
    uint64_t start_us, end_us; /* UINT64_MAX if unknown, or still to come */
    unsigned traits;
    size_t run; /* the same for all of one launch's processes that ran beside one another */
};

struct listing {
    int folder;
    struct entry *entries;
    size_t count;
    uint64_t bytes;
};

/* A trace that a user has renamed, as if to keep it, no longer matches. */
static bool read_name(struct entry *entry, const char *name)
{
    int at = 0, end = 0;
    sscanf(name, "%*8[0-9]-%*6[0-9]%n-%*8[0-9a-f]-%*[0-9]-%*8[0-9a-f]%n", &at, &end);
    if (!end)
        sscanf(name, "launch%n-%*8[0-9a-f]-%*8[0-9a-f]%n", &at, &end);
    if (!end || strlen(name) >= sizeof entry->name ||
        !text_matches(VLMT_SUFFIX "|" VLMT_SUFFIX RING_FILE_COPY_SUFFIX "|" LAUNCH_STATUS_SUFFIX,
                      name + end))
        return false;
    *entry = (struct entry){.start_us = UINT64_MAX};
    memcpy(entry->name, name, strlen(name) + 1);
    memcpy(entry->tag.text, name + at, sizeof entry->tag.text - 1);
    return true;
}

static void list(struct listing *listing, DIR *names)
{
    size_t capacity = 0;
    for (const struct dirent *found; (found = readdir(names));) {
        struct entry entry;
        struct stat status;
        if (!read_name(&entry, found->d_name) ||
            fstatat(listing->folder, entry.name, &status, AT_SYMLINK_NOFOLLOW) ||
            !S_ISREG(status.st_mode) || status.st_uid != geteuid())
            continue;
        if (listing->count == capacity) {
            struct entry *grown =
                reallocarray(listing->entries, capacity += capacity + 64, sizeof entry);
            if (!grown)
                return;
            listing->entries = grown;
        }
        listing->bytes += entry.bytes = (uint64_t)status.st_size;
        listing->entries[listing->count++] = entry;
    }
}

static unsigned traits_of_trace(struct entry *entry, int fd)
{
    struct vlmt_header header;
    bool is_running = flock(fd, LOCK_SH | LOCK_NB);
    if (text_matches("*" RING_FILE_COPY_SUFFIX, entry->name))
        return is_running ? SPARED : 0;
    if (read(fd, &header, sizeof header) != sizeof header ||
        memcmp(header.magic, VLMT_MAGIC, sizeof header.magic) != 0)
        return SPARED;
    header_decode(&header);
    entry->start_us = header.start_time_us;
    entry->end_us = is_running ? UINT64_MAX : header.start_time_us + header.alive_us;
    if (is_running)
        return SPARED;
    /* Engines kill their workers even when all is well. */
    bool is_bad =
        header.ending & VLMT_EXITED ? header.exit_status != 0 : header.flags & VLMT_IS_ROOT;
    return (header.ending & VLMT_RAN_OUT ? RAN_OUT : 0) | (is_bad ? ENDED_BADLY : 0);
}

static unsigned traits_of_status(int fd)
{
    char line[LAUNCH_STATUS_SIZE] = "";
    struct launch_status status;
    bool is_read = read(fd, line, sizeof line - 1) > 0 && launch_parse_status(line, &status);
    return is_read && !status.exit_status && !status.signal ? 0 : ENDED_BADLY;
}

static void inspect(struct entry *entry, int folder)
{
    int fd = openat(folder, entry->name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    entry->traits = fd < 0                ? SPARED
                    : *entry->name == 'l' ? traits_of_status(fd)
                                          : traits_of_trace(entry, fd);
    if (fd >= 0)
        close(fd);
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_launch_and_start(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int order = strcmp(a->tag.text, b->tag.text);
    return order ? order : compare(a->start_us, b->start_us);
}

static int by_start(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return a->start_us == b->start_us ? compare(a->run, b->run) : compare(a->start_us, b->start_us);
}

/* A status or a leftover copy goes with the launch's last run. */
static bool is_part_of(const struct entry *entry, const struct entry *run)
{
    return !strcmp(entry->tag.text, run->tag.text) &&
           (entry->start_us <= run->end_us || entry->start_us == UINT64_MAX);
}

/* A supervisor's restarts are all one launch, so what stays or goes is a run. Gives each file the
 * start and the traits of its run, and sorts the oldest first. */
static void join(struct entry *entries, size_t count)
{
    qsort(entries, count, sizeof *entries, by_launch_and_start);
    for (size_t first = 0, end; first < count; first = end) {
        struct entry run = entries[first];
        for (end = first + 1; end < count && is_part_of(&entries[end], &run); end++) {
            run.traits |= entries[end].traits;
            run.end_us = entries[end].end_us > run.end_us ? entries[end].end_us : run.end_us;
        }
        for (size_t i = first; i < end; i++) {
            entries[i].traits = run.traits;
            entries[i].start_us = run.start_us;
            entries[i].run = first;
        }
    }
    qsort(entries, count, sizeof *entries, by_start);
}

static void spare_first_and_latest(struct entry *entries, size_t count, unsigned trait)
{
    const struct entry *first = NULL, *latest = NULL;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].traits & trait && entries[i].start_us != UINT64_MAX) {
            first = first ? first : &entries[i];
            latest = &entries[i];
        }
    }
    for (size_t i = 0; first && i < count; i++)
        if (entries[i].run == first->run || entries[i].run == latest->run)
            entries[i].traits |= SPARED;
}

static void trim(struct listing *listing, uint64_t cap_bytes)
{
    struct entry *entries = listing->entries;
    for (size_t i = 0; i < listing->count; i++)
        inspect(&entries[i], listing->folder);
    join(entries, listing->count);
    spare_first_and_latest(entries, listing->count, RAN_OUT);
    spare_first_and_latest(entries, listing->count, ENDED_BADLY);
    for (size_t i = 0; i < listing->count; i++) {
        if (listing->bytes <= cap_bytes && entries[i - 1].run != entries[i].run)
            break;
        if (!(entries[i].traits & SPARED)) {
            unlinkat(listing->folder, entries[i].name, 0);
            listing->bytes -= entries[i].bytes;
        }
    }
}

void retention_trim(const char *path, uint64_t cap_bytes)
{
    DIR *names = opendir(path);
    if (!names)
        return;
    struct listing listing = {.folder = dirfd(names)};
    list(&listing, names);
    uint64_t half_bytes = disk_room_of_folder(path) / 2 + listing.bytes / 2;
    cap_bytes = half_bytes < cap_bytes ? half_bytes : cap_bytes;
    if (listing.entries && listing.bytes > cap_bytes)
        trim(&listing, cap_bytes);
    free(listing.entries);
    closedir(names);
}
