/* Unpacks members into anonymous files, within limits that docs/limits.md lists. */
#include "analyzer/read/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <locale.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/base/arena.h"
#include "common/base/text.h"

/* Traces are compressed already, but for a journal that is mostly zeros. */
enum {
    MAX_MEMBERS = 4096,
    MAX_EXPANSION = 2048,
    MAX_STORED_EXPANSION = 32,
    ALLOWANCE_BYTES = 64 << 20,
    BLOCK_BYTES = 4096,
};

struct budget {
    int64_t read_bytes, stored_bytes;
};

static const char *why_damaged(struct archive *archive)
{
    const char *reason = archive_error_string(archive);
    return format("is damaged or cut short (%s)", reason ? reason : "no reason given");
}

/* Returns NULL, or the trouble. */
static const char *copy_member(struct archive *archive, int fd, struct budget *budget)
{
    static const char zeros[BLOCK_BYTES];
    char block[BLOCK_BYTES];
    off_t offset = 0;
    for (la_ssize_t size; (size = archive_read_data(archive, block, sizeof block));
         offset += size) {
        if (size < 0)
            return why_damaged(archive);
        bool is_hole = !memcmp(block, zeros, (size_t)size);
        budget->read_bytes -= size;
        budget->stored_bytes -= is_hole ? 0 : size;
        if (budget->read_bytes < 0 || budget->stored_bytes < 0)
            return "expands to far more than traces do; the rest was not read";
        if (!is_hole && pwrite(fd, block, (size_t)size, offset) != size)
            return format("cannot be unpacked: %s", strerror(errno));
    }
    return ftruncate(fd, offset) ? format("cannot be unpacked: %s", strerror(errno)) : NULL;
}

static void allow_many_files(void)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit)) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static const char *read_members(struct archive *archive, struct budget budget, const char *patterns,
                                archive_sink *sink, void *argument)
{
    struct archive_entry *entry;
    for (int count = 0, result;
         (result = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF;) {
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return why_damaged(archive);
        const char *name = archive_entry_pathname(entry);
        /* macOS adds a hidden twin of each file. */
        if (!name || archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) ||
            *text_base_name(name) == '.' || !text_matches(patterns, name))
            continue;
        if (archive_entry_is_encrypted(entry))
            return "is encrypted; unpack it first";
        if (++count > MAX_MEMBERS)
            return "has over 4,096 traces; the rest were not read";
        int fd = memfd_create("trace", MFD_CLOEXEC);
        if (fd < 0)
            return format("cannot be unpacked: %s", strerror(errno));
        const char *trouble = copy_member(archive, fd, &budget);
        sink(argument, clip_middle(keep_clean(name, strlen(name)), 200), fd);
        if (trouble)
            return trouble;
    }
    return NULL;
}

bool archive_unpack(const char *path, const char *patterns, archive_sink *sink, void *argument,
                    const char **trouble)
{
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode) || !status.st_size)
        return false;
    setlocale(LC_CTYPE, "C.UTF-8"); /* or a member with an accent in its path has no name */
    allow_many_files();
    struct archive *archive = need(archive_read_new());
    archive_read_support_filter_gzip(archive);
    archive_read_support_format_tar(archive);
    archive_read_support_format_zip(archive);
    bool is_archive = archive_read_open_filename(archive, path, 1 << 16) == ARCHIVE_OK;
    struct budget budget = {ALLOWANCE_BYTES + MAX_EXPANSION * status.st_size,
                            ALLOWANCE_BYTES + MAX_STORED_EXPANSION * status.st_size};
    *trouble = is_archive ? read_members(archive, budget, patterns, sink, argument) : NULL;
    archive_read_free(archive);
    return is_archive;
}
