/* Walks folders, nearest first, within limits that docs/development/bounds.md lists. */
#include "analyzer/read/search.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/base/kept_hash.h"
#include "analyzer/read/archive.h"
#include "common/base/text.h"

enum {
    MAX_FOLDER_DEPTH = 16,
    MAX_ENTRIES = 100000,
    MAX_UNNAMED_ARCHIVE_BYTES = 256 << 20,
};

#define UNPACK_ADVICE "unpack it, or use zip or tar.gz"

struct listing {
    text_list files, folders; /* their paths, in order */
    size_t entry_count;       /* with those that are of no use */
    int error;
};

/* Links can lead to one folder by many paths. */
struct visit {
    struct {
        uint64_t device, inode;
    } key;
    UT_hash_handle hh;
};

static bool is_status(const char *name)
{
    return archive_name_matches("*" LAUNCH_STATUS_SUFFIX, name);
}

static const char *add_trace(struct search *search, const char *path)
{
    struct trace trace;
    const char *trouble = trace_peek(&trace, path);
    if (!trouble)
        *LIST_ADD(search->traces) = trace;
    return trouble ? format("%s %s", path, trouble) : NULL;
}

static void add_status(struct search *search, const char *name, const char *line)
{
    struct launch_status status;
    if (launch_parse_status(line, &status))
        *LIST_ADD(search->statuses) = status;
    else
        *LIST_ADD(search->unreadable) =
            format("%s is damaged, so how the launch ended is not known", name);
}

static void add_member(void *argument, const char *name, int fd)
{
    struct search *search = argument;
    struct trace trace;
    char line[LAUNCH_STATUS_SIZE] = "";
    const char *trouble = NULL;
    if (is_status(name)) {
        if (pread(fd, line, sizeof line - 1, 0) > 0)
            add_status(search, name, line);
    } else if ((trouble = trace_adopt(&trace, name, fd))) {
        *LIST_ADD(search->unreadable) = format("%s %s", name, trouble);
    } else {
        *LIST_ADD(search->traces) = trace;
        return;
    }
    close(fd);
}

/* An archive that was only come upon is not taken to have held a part of every launch. */
static struct archive_result add_archive(struct search *search, const char *path, bool is_named)
{
    size_t known = search->traces.count;
    struct archive_result result = archive_unpack(path, add_member, search);
    bool may_hit_any = !result.is_one_file && (is_named || search->traces.count > known);
    text_list *troubles = may_hit_any ? &search->losses : &search->unreadable;
    FOR_EACH (loss, result.losses)
        *LIST_ADD(*troubles) = *loss;
    if (!result.is_archive && !is_named)
        *LIST_ADD(search->unreadable) = format("%s cannot be read as an archive", path);
    if (result.foreign)
        search->hint = format("it holds %s: " UNPACK_ADVICE, result.foreign);
    if (result.error)
        search->error = result.error;
    return result;
}

/* Takes a trace or a status, gzipped or not, by its name. */
static void add_file(struct search *search, const char *path)
{
    const char *trouble;
    if (archive_name_matches(ARCHIVE_GZIPPED_NAMES, path)) {
        add_archive(search, path, false);
    } else if (is_status(path)) {
        char line[LAUNCH_STATUS_SIZE] = "";
        int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        if (fd >= 0 && pread(fd, line, sizeof line - 1, 0) > 0)
            add_status(search, path, line);
        if (fd >= 0)
            close(fd);
    } else if (archive_name_matches("*" VLMT_SUFFIX, path) && (trouble = add_trace(search, path))) {
        *LIST_ADD(search->unreadable) = trouble;
    }
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static struct listing list_folder(const char *folder, const char *name_part)
{
    static const char wanted[] =
        ARCHIVE_MEMBER_NAMES "|" ARCHIVE_GZIPPED_NAMES "|" ARCHIVE_NAMES "|" ARCHIVE_FOREIGN_NAMES;
    struct listing listing = {0};
    DIR *entries = opendir(folder);
    if (!entries)
        return (struct listing){.error = errno};
    const char *slash = text_matches("*/", folder) ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(entries)); listing.entry_count++) {
        const char *name = entry->d_name;
        struct stat info;
        if (*name == '.' || !strstr(name, name_part))
            continue;
        bool is_folder = entry->d_type == DT_DIR;
        if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN)
            is_folder = !fstatat(dirfd(entries), name, &info, 0) && S_ISDIR(info.st_mode);
        text_list *paths = is_folder ? &listing.folders : &listing.files;
        if (is_folder || archive_name_matches(wanted, name))
            *LIST_ADD(*paths) = format("%s%s%s", folder, slash, name);
    }
    closedir(entries);
    LIST_SORT(listing.files, by_text);
    LIST_SORT(listing.folders, by_text);
    return listing;
}

static bool is_first_visit(struct visit **visits, const char *folder)
{
    struct stat info;
    if (stat(folder, &info))
        return true;
    struct visit *visit = keep_zeroed(1, sizeof *visit), *earlier;
    visit->key.device = info.st_dev;
    visit->key.inode = info.st_ino;
    HASH_FIND(hh, *visits, &visit->key, sizeof visit->key, earlier);
    if (!earlier)
        HASH_ADD(hh, *visits, key, sizeof visit->key, visit);
    return !earlier;
}

/* Returns the files of use in `root` and below. */
static text_list list_tree(struct search *search, const char *root)
{
    text_list files = {0}, queue = {0};
    struct visit *visits = NULL;
    *LIST_ADD(queue) = root;
    for (size_t i = 0, depth = 0, depth_end = 1, entry_count = 0; i < queue.count; i++) {
        if (i == depth_end) {
            depth++;
            depth_end = queue.count;
        }
        if (depth > MAX_FOLDER_DEPTH || entry_count > MAX_ENTRIES) {
            *LIST_ADD(search->unreadable) = format(
                "%s was searched only in part: it %s. Name a folder nearer to the traces", root,
                depth > MAX_FOLDER_DEPTH ? "is over 16 folders deep" : "has over 100,000 entries");
            break;
        }
        if (!is_first_visit(&visits, queue.items[i]))
            continue;
        struct listing listing = list_folder(queue.items[i], "");
        if (listing.error)
            *LIST_ADD(search->unreadable) =
                format("%s cannot be read: %s", queue.items[i], strerror(listing.error));
        entry_count += listing.entry_count;
        FOR_EACH (file, listing.files)
            *LIST_ADD(files) = *file;
        FOR_EACH (folder, listing.folders)
            *LIST_ADD(queue) = *folder;
    }
    return files;
}

/* A folder of packs is what comes of unzipping a job's artifacts. */
static void add_archives_among(struct search *search, text_list files)
{
    text_list archives = {0};
    off_t bytes = 0;
    struct stat info;
    FOR_EACH (file, files) {
        if (archive_name_matches(ARCHIVE_FOREIGN_NAMES, *file))
            search->hint = format("it holds %s: " UNPACK_ADVICE, *file);
        if (archive_name_matches(ARCHIVE_NAMES, *file) && !stat(*file, &info)) {
            *LIST_ADD(archives) = *file;
            bytes += info.st_size;
        }
    }
    if (bytes > MAX_UNNAMED_ARCHIVE_BYTES) {
        search->hint = "its archives come to over 256 MiB, so name the one to read";
        return;
    }
    FOR_EACH (archive, archives)
        add_archive(search, *archive, false);
}

static void search_tree(struct search *search, const char *root)
{
    size_t known = search->traces.count;
    text_list files = list_tree(search, root);
    FOR_EACH (file, files)
        add_file(search, *file);
    if (search->traces.count == known)
        add_archives_among(search, files);
}

static void add_statuses_beside(struct search *search, const char *path)
{
    const char *folder = format("%.*s", (int)(text_base_name(path) - path), path);
    FOR_EACH (known, search->status_folders)
        if (!strcmp(*known, folder))
            return;
    *LIST_ADD(search->status_folders) = folder;
    text_list files = list_folder(*folder ? folder : ".", LAUNCH_STATUS_SUFFIX).files;
    FOR_EACH (file, files)
        if (archive_name_matches("*" LAUNCH_STATUS_SUFFIX "|*" LAUNCH_STATUS_SUFFIX ".gz", *file))
            add_file(search, *file);
}

void search_path(struct search *search, const char *path)
{
    struct stat info;
    if (!stat(path, &info) && S_ISDIR(info.st_mode)) {
        search_tree(search, path);
        return;
    }
    const char *trouble = add_trace(search, path);
    struct archive_result archive = {0};
    if (trouble)
        archive = add_archive(search, path, true);
    if (trouble && !archive.is_archive)
        search->error = archive_name_matches(ARCHIVE_FOREIGN_NAMES, path)
                            ? format("%s; " UNPACK_ADVICE, trouble)
                            : trouble;
    else if (!trouble || archive.is_one_file)
        add_statuses_beside(search, path);
}

void search_tracer_folder(struct search *search, const char *folder, const char *name_part)
{
    text_list files = list_folder(folder, name_part).files;
    FOR_EACH (file, files)
        if (archive_name_matches(ARCHIVE_MEMBER_NAMES, *file))
            add_file(search, *file);
}

text_list search_tracer_times(const char *folder)
{
    const size_t length = strlen("20260301-040040");
    text_list times = {0}, files = list_folder(folder, VLMT_SUFFIX).files;
    for (size_t i = files.count; i--;) {
        const char *name = text_base_name(files.items[i]);
        if (strspn(name, "0123456789-") > length &&
            (!times.count || strncmp(name, times.items[times.count - 1], length) != 0))
            *LIST_ADD(times) = format("%.*s", (int)length, name);
    }
    return times;
}
