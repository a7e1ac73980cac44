/* Unpacks members into anonymous files, within limits that docs/development/bounds.md lists. */
#include "analyzer/read/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/base/amounts.h"
#include "common/base/text.h"
#include "vlmtrace_format.h"

/* Traces are compressed already, but for a journal that is mostly zeros. */
enum {
    MAX_LAYERS = 8, /* of archives and gzip, one inside another */
    MAX_ENTRIES = 100000,
    MAX_MEMBERS = 4096,
    MAX_EXPANSION = 2048,
    MAX_STORED_EXPANSION = 32,
    MAX_MEMBER_ZEROS_BYTES = 512 << 20,
    ALLOWANCE_BYTES = 64 << 20,
    BLOCK_BYTES = 4096,
};

static const char expands_too_much[] = "expands to far more than traces do; the rest was not read";

/* One for a file and all the archives in it, so that nesting gains no allowance. */
struct job {
    archive_sink *sink;
    void *argument;
    int64_t read_bytes, stored_bytes; /* still allowed */
    int entries, members;
    const char *excess; /* the limit that was passed, to follow the file's name */
    struct archive_result result;
};

/* An archive that is being read. */
struct layer {
    struct archive *archive;
    const char *name;
    const char *subject; /* for a sentence: "a.zip", or "b.zip, in a.zip," */
    int depth;
    bool is_damaged;
};

/* Turns a.vlmt.1 and a.vlmt-20260301.gz into a.vlmt and a.vlmt.gz. */
static void undo_rotation(char *name)
{
    char *end = strchr(name, '\0'), *start;
    end -= text_follows(name, end, ".gz") ? strlen(".gz") : 0;
    for (start = end; start > name && strchr("0123456789.-", start[-1]);)
        start--;
    if (text_follows(name, start, ".vlmt") || text_follows(name, start, ".status"))
        memmove(start, end, strlen(end) + 1);
}

bool archive_name_matches(const char *patterns, const char *name)
{
    char ending[48] = "";
    size_t length = strlen(name), kept = smaller(length, sizeof ending - 1);
    undo_rotation(text_lower(ending, name + length - kept, kept));
    return text_matches(patterns, ending);
}

static void note_damage(struct job *job, struct layer *layer)
{
    const char *reason = archive_error_string(layer->archive);
    *LIST_ADD(job->result.losses) = format("%s is damaged or cut short (%s)", layer->subject,
                                           reason ? reason : "no reason given");
    layer->is_damaged = true;
}

static void note_own_trouble(struct job *job, const struct layer *layer)
{
    if (errno == ENOMEM || errno == ENOSPC) /* the files are in memory */
        die_for_lack_of_memory();
    job->result.error = format("%s cannot be unpacked here: %s", layer->subject, strerror(errno));
}

static bool may_go_on(const struct job *job, const struct layer *layer)
{
    return !job->excess && !job->result.error && !layer->is_damaged;
}

/* Returns the size of the copy. One block shows that a file is no trace, and holds any status. */
static off_t copy_member(struct job *job, struct layer *layer, int fd, bool is_archive)
{
    static const char zeros[BLOCK_BYTES];
    char block[BLOCK_BYTES];
    off_t offset = 0, zeros_bytes = 0;
    for (bool wants_more = true; wants_more && may_go_on(job, layer);) {
        la_ssize_t size = archive_read_data(layer->archive, block, sizeof block);
        if (size < 0)
            note_damage(job, layer);
        if (size <= 0)
            break;
        wants_more = offset || is_archive ||
                     !memcmp(block, VLMT_MAGIC, smaller((size_t)size, strlen(VLMT_MAGIC)));
        bool is_hole = !memcmp(block, zeros, (size_t)size);
        job->read_bytes -= size;
        job->stored_bytes -= is_hole ? 0 : size;
        zeros_bytes += is_hole ? size : 0;
        if (job->read_bytes < 0 || job->stored_bytes < 0 || zeros_bytes > MAX_MEMBER_ZEROS_BYTES)
            job->excess = expands_too_much;
        for (ssize_t done = 0, more; !is_hole && done < size && !job->result.error; done += more)
            if ((more = pwrite(fd, block + done, (size_t)(size - done), offset + done)) < 0)
                note_own_trouble(job, layer);
        offset += size;
    }
    if (ftruncate(fd, offset))
        note_own_trouble(job, layer);
    return offset;
}

static bool read_archive(struct job *job, struct layer layer, int fd);

/* Returns how much of it was read. */
static off_t take_member(struct job *job, struct layer *layer, const char *name, bool is_archive)
{
    if (!is_archive && ++job->members > MAX_MEMBERS) {
        job->excess = "has over 4,096 traces; the rest were not read";
        return 0;
    }
    int fd = memfd_create("trace", MFD_CLOEXEC);
    if (fd < 0) {
        note_own_trouble(job, layer);
        return 0;
    }
    off_t size = copy_member(job, layer, fd, is_archive);
    name = clip_middle(keep_clean(name, strlen(name)), 200);
    if (!is_archive) {
        job->sink(job->argument, name, fd);
        return size;
    }
    struct layer inner = {
        .name = name, .subject = format("%s, in %s,", name, layer->name), .depth = layer->depth};
    if (may_go_on(job, &inner) && !read_archive(job, inner, fd))
        *LIST_ADD(job->result.losses) = format("%s is not an archive", inner.subject);
    close(fd);
    return size;
}

/* Returns how much of it was read. */
static off_t take_entry(struct job *job, struct layer *layer, struct archive_entry *entry)
{
    const char *name = archive_entry_pathname(entry);
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry))
        return 0;
    if (!name) /* it cannot be spelt in this locale, so only its contents can tell */
        name = "a file with no readable name";
    else if (*text_base_name(name) == '.') /* macOS adds a hidden twin of each file */
        return 0;
    bool is_archive = archive_name_matches(ARCHIVE_NAMES "|" ARCHIVE_GZIPPED_NAMES, name);
    if (archive_name_matches(ARCHIVE_FOREIGN_NAMES, name))
        job->result.foreign = clip_middle(keep_clean(name, strlen(name)), 200);
    if (!is_archive && !archive_name_matches(ARCHIVE_MEMBER_NAMES, name) &&
        archive_entry_pathname(entry))
        return 0;
    if (!archive_entry_is_encrypted(entry))
        return take_member(job, layer, name, is_archive);
    *LIST_ADD(job->result.losses) = format("%s is encrypted; unpack it first", layer->subject);
    layer->is_damaged = true;
    return 0;
}

/* Returns false if it is just a file. */
static bool read_entries(struct job *job, struct layer *layer)
{
    int gzip_count = archive_filter_count(layer->archive) - 1;
    struct archive_entry *entry;
    for (int result; may_go_on(job, layer) &&
                     (result = archive_read_next_header(layer->archive, &entry)) != ARCHIVE_EOF;) {
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN) {
            note_damage(job, layer);
        } else if (archive_format(layer->archive) == ARCHIVE_FORMAT_RAW) {
            size_t length = strlen(layer->name) - 3 * archive_name_matches("*.gz", layer->name);
            job->result.is_one_file = !job->entries;
            if (gzip_count)
                take_member(job, layer, format("%.*s", (int)length, layer->name), false);
            return gzip_count;
        } else if (++job->entries > MAX_ENTRIES) {
            job->excess = "has over 100,000 entries; the rest were not read";
        } else {
            /* In a gzip stream, to pass over a member is to unpack it. */
            int64_t unread_bytes = archive_entry_size(entry) - take_entry(job, layer, entry);
            if (gzip_count && unread_bytes > 0 && unread_bytes > job->read_bytes)
                job->excess = expands_too_much;
            else if (gzip_count && unread_bytes > 0)
                job->read_bytes -= unread_bytes;
        }
    }
    return true;
}

static bool read_archive(struct job *job, struct layer layer, int fd)
{
    bool is_archive = true;
    layer.archive = need(archive_read_new());
    archive_read_support_filter_gzip(layer.archive);
    archive_read_support_format_tar(layer.archive);
    archive_read_support_format_zip(layer.archive);
    archive_read_support_format_raw(layer.archive);
    if (archive_read_open_fd(layer.archive, fd, 1 << 16) != ARCHIVE_OK)
        note_damage(job, &layer);
    else if ((layer.depth += archive_filter_count(layer.archive)) > MAX_LAYERS)
        job->excess = "has over 8 layers of zip, tar and gzip; unpack it first";
    else
        is_archive = read_entries(job, &layer);
    archive_read_free(layer.archive);
    return is_archive;
}

static void allow_many_files(void)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit)) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

struct archive_result archive_unpack(const char *path, archive_sink *sink, void *argument)
{
    struct job job = {.sink = sink, .argument = argument};
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0 && !fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_size) {
        setlocale(LC_CTYPE, "C.UTF-8"); /* or a member with an accent in its path has no name */
        allow_many_files();
        job.read_bytes = ALLOWANCE_BYTES + MAX_EXPANSION * status.st_size;
        job.stored_bytes = ALLOWANCE_BYTES + MAX_STORED_EXPANSION * status.st_size;
        job.result.is_archive =
            read_archive(&job, (struct layer){.name = path, .subject = path}, fd);
    }
    if (job.excess)
        *LIST_ADD(job.result.losses) = format("%s %s", path, job.excess);
    if (fd >= 0)
        close(fd);
    return job.result;
}
