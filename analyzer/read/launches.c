/* From paths to launches. */
#include "analyzer/read/launches.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/read/archive.h"
#include "analyzer/read/clock_skew.h"
#include "common/base/text.h"
#include "common/settings/settings.h"

/* A folder of folders is what comes of copying traces from several hosts. */
enum {
    MAX_FOLDER_DEPTH = 2
};

struct search {
    struct launches found;
    LIST(struct launch_status) statuses;
    text_list losses; /* that any launch may have suffered */
};

static struct launch_files *launch_named(struct launches *launches, const char *raw_id)
{
    const char *id = keep_clean(raw_id, strlen(raw_id));
    FOR_EACH (launch, launches->all)
        if (!strcmp(launch->id, id))
            return launch;
    struct launch_files *launch = LIST_ADD(launches->all);
    *launch = (struct launch_files){.id = id};
    return launch;
}

/* One file named twice, or a copy of it, counts once. The longer copy is kept. */
static void add_opened(struct search *search, struct trace trace)
{
    struct launch_files *launch = launch_named(&search->found, trace.header.launch);
    FOR_EACH (known, launch->traces) {
        if (known->header.pid != trace.header.pid ||
            known->header.start_time_us != trace.header.start_time_us)
            continue;
        bool is_better = !trace.damage && !(trace.header.flags & VLMT_IS_COPY) &&
                         (known->damage || known->header.flags & VLMT_IS_COPY ||
                          trace.header.journal_end > known->header.journal_end);
        trace_close(is_better ? known : &trace);
        if (is_better)
            *known = trace;
        return;
    }
    *LIST_ADD(launch->traces) = trace;
}

static const char *add_trace(struct search *search, const char *path)
{
    struct trace trace;
    const char *trouble = trace_open(&trace, path);
    if (!trouble)
        add_opened(search, trace);
    return trouble ? format("%s %s", path, trouble) : NULL;
}

static void add_member(void *argument, const char *name, int fd)
{
    struct search *search = argument;
    struct trace trace;
    struct launch_status status;
    char line[LAUNCH_STATUS_SIZE] = "";
    const char *trouble = NULL;
    if (text_matches("*" LAUNCH_STATUS_SUFFIX, name)) {
        if (pread(fd, line, sizeof line - 1, 0) > 0 && launch_parse_status(line, &status))
            *LIST_ADD(search->statuses) = status;
    } else if ((trouble = trace_adopt(&trace, name, fd))) {
        *LIST_ADD(search->found.unreadable) = format("%s %s", name, trouble);
    } else {
        add_opened(search, trace);
        return;
    }
    close(fd);
}

static bool search_archive(struct search *search, const char *path)
{
    const char *trouble;
    if (!archive_unpack(path, "*" VLMT_SUFFIX "|*" LAUNCH_STATUS_SUFFIX, add_member, search,
                        &trouble))
        return false;
    if (trouble)
        *LIST_ADD(search->losses) = format("%s %s", path, trouble);
    return true;
}

static void search_folder(struct search *search, const char *folder, bool wants_traces, int depth)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0) {
        if (wants_traces)
            *LIST_ADD(search->found.unreadable) =
                format("%s cannot be read: %s", folder, strerror(errno));
        return;
    }
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name, *trouble;
        const char *path = format("%s%s%s", folder, text_matches("*/", folder) ? "" : "/", name);
        struct stat info;
        struct launch_status status;
        if (*name == '.' || stat(path, &info))
            continue;
        if (S_ISDIR(info.st_mode)) {
            if (wants_traces && depth < MAX_FOLDER_DEPTH)
                search_folder(search, path, true, depth + 1);
        } else if (text_matches("*" LAUNCH_STATUS_SUFFIX, name)) {
            if (S_ISREG(info.st_mode) && launch_read_status(path, &status))
                *LIST_ADD(search->statuses) = status;
        } else if (wants_traces && text_matches("*" VLMT_SUFFIX, name) &&
                   (trouble = add_trace(search, path))) {
            *LIST_ADD(search->found.unreadable) = trouble;
        }
    }
    while (count)
        free(entries[--count]);
    free(entries);
}

static void search_path(struct search *search, const char *path)
{
    struct stat info;
    if (!stat(path, &info) && S_ISDIR(info.st_mode)) {
        search_folder(search, path, true, 0);
        return;
    }
    const char *trouble = add_trace(search, path);
    if (trouble && search_archive(search, path))
        return;
    if (trouble)
        die(EXIT_UNREADABLE, "%s%s", trouble,
            text_matches("*.xz|*.bz2|*.zst|*.7z|*.rar", path) ? "; unpack it, or use zip or tar.gz"
                                                              : "");
    int folder_length = (int)(text_base_name(path) - path);
    search_folder(search, folder_length ? format("%.*s", folder_length, path) : ".", false, 0);
}

static int oldest_trace_first(const void *left, const void *right)
{
    const struct trace *a = left, *b = right;
    return COMPARE(a->header.start_time_us, b->header.start_time_us);
}

static int newest_launch_first(const void *left, const void *right)
{
    const struct launch_files *a = left, *b = right;
    return COMPARE(b->start_us, a->start_us);
}

/* Under an id that the user chose, the same pid may be another host's, or a restarted container's.
 */
bool launch_has_made_up_id(const struct launch_files *launch)
{
    return strlen(launch->id) == 12 && strspn(launch->id, "0123456789abcdef") == 12;
}

/* An exec leaves a root's trace with no ending. What it became has a trace of its own under the
 * same pid, or has left the launch's status, unless that may be another root's. */
static bool has_execed(const struct launch_files *launch, const struct trace *trace)
{
    if (trace->is_running || trace->header.ending & VLMT_EXITED ||
        !(trace->header.flags & VLMT_IS_ROOT))
        return false;
    bool has_other_root = false;
    FOR_EACH (other, launch->traces) {
        if (other == trace || !(other->header.flags & VLMT_IS_ROOT))
            continue;
        if (other > trace && other->header.pid == trace->header.pid &&
            launch_has_made_up_id(launch))
            return true;
        has_other_root = true;
    }
    return !has_other_root && launch->has_status && !launch->status.signal;
}

/* A launch over several hosts has several roots; a bad ending is the one to keep. */
static void complete(struct launch_files *launch, const struct search *search)
{
    clocks_align(launch);
    LIST_SORT(launch->traces, oldest_trace_first);
    launch->start_us = launch->traces.items[0].header.start_time_us;
    FOR_EACH (status, search->statuses) {
        if (!strcmp(status->id, launch->id) &&
            (!launch->has_status || status->signal || status->exit_status)) {
            launch->has_status = true;
            launch->status = *status;
        }
    }
    FOR_EACH (trace, launch->traces)
        trace->has_execed = has_execed(launch, trace);
    FOR_EACH (trouble, search->found.unreadable)
        if (strstr(*trouble, launch_tag(launch->id).text))
            *LIST_ADD(launch->unreadable) = *trouble;
    FOR_EACH (loss, search->losses)
        *LIST_ADD(launch->unreadable) = *loss;
}

struct launches launches_find(char *const *paths, size_t count)
{
    struct search search = {0};
    for (size_t i = 0; i < count; i++)
        search_path(&search, paths[i]);
    FOR_EACH (launch, search.found.all)
        complete(launch, &search);
    if (!search.found.all.count && search.losses.count)
        search.found.unreadable = search.losses;
    LIST_SORT(search.found.all, newest_launch_first);
    return search.found;
}

struct launches launches_require(char *const *paths, size_t count)
{
    char *folder = keep_zeroed(PATH_MAX, 1);
    if (!count) {
        if (!setting_folder(folder) || access(folder, F_OK))
            die(EXIT_UNREADABLE, "%s does not exist; name a trace or a folder of traces", folder);
        paths = &folder;
    }
    struct launches launches = launches_find(paths, count ? count : 1);
    if (!launches.all.count)
        die(EXIT_UNREADABLE, "%s",
            launches.unreadable.count
                ? launches.unreadable.items[0]
                : format("%s has no traces (*" VLMT_SUFFIX "); an archive must be named itself",
                         paths[0]));
    return launches;
}

void launches_close(struct launches *launches)
{
    FOR_EACH (launch, launches->all)
        FOR_EACH (trace, launch->traces)
            trace_close(trace);
}
