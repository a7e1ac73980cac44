/* Groups what a search found by launch. */
#include "analyzer/read/launches.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/read/clock_skew.h"
#include "analyzer/read/search.h"
#include "common/base/text.h"
#include "common/settings/settings.h"

/* A file that has gone since the scan stays, as one with nothing to read. */
static void load_trace(struct trace *trace)
{
    struct trace whole;
    if (!trace->is_peeked)
        return;
    const char *trouble = trace_open(&whole, trace->path);
    if (!trouble && whole.header.start_time_us == trace->header.start_time_us)
        *trace = whole;
    else
        trace->damage = trouble ? trouble : "was replaced while it was read";
}

static bool has_later_failure(const struct vlmt_header *one, const struct vlmt_header *other)
{
    return one->ending & ~other->ending & VLMT_RAN_OUT && one->alive_us >= other->alive_us;
}

/* Of two files of one process: the sound one unless it misses a failure, then the later, then the
 * nearer to the original. */
static bool is_better(const struct trace *one, const struct trace *other)
{
    const struct vlmt_header *a = &one->header, *b = &other->header;
    const int orders[] = {
        COMPARE(has_later_failure(a, b), has_later_failure(b, a)),
        COMPARE(!one->damage, !other->damage),
        COMPARE(a->ending & VLMT_EXITED, b->ending & VLMT_EXITED),
        COMPARE(trace_is_live(one), trace_is_live(other)),
        COMPARE(a->alive_us, b->alive_us),
        COMPARE(b->flags & VLMT_IS_COPY, a->flags & VLMT_IS_COPY),
        COMPARE(trace_record_bytes(one), trace_record_bytes(other)),
        COMPARE(other->may_be_running || other->is_running, one->may_be_running || one->is_running),
    };
    for (size_t i = 0; i < COUNT(orders); i++)
        if (orders[i])
            return orders[i] > 0;
    return false;
}

/* One file named twice, or a copy of it, counts once. Takes traces in order of their start. */
static void add_trace(struct launch_files *launch, struct trace *trace)
{
    for (size_t i = launch->traces.count; i--;) {
        struct trace *known = &launch->traces.items[i];
        if (known->header.start_time_us != trace->header.start_time_us)
            break;
        if (known->header.pid != trace->header.pid)
            continue;
        load_trace(known);
        load_trace(trace);
        bool is_kept = is_better(trace, known);
        trace_close(is_kept ? known : trace);
        if (is_kept)
            *known = *trace;
        return;
    }
    *LIST_ADD(launch->traces) = *trace;
}

static int by_launch_and_start(const void *left, const void *right)
{
    const struct trace *a = left, *b = right;
    int order = strcmp(a->header.launch, b->header.launch);
    return order ? order : COMPARE(a->header.start_time_us, b->header.start_time_us);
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
    return launch_id_is_made_up(launch->id);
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

static void settle(struct launch_files *launch)
{
    launch->start_us = launch->traces.items[0].header.start_time_us;
    FOR_EACH (trace, launch->traces)
        trace->has_execed = has_execed(launch, trace);
}

struct launch_files *launch_load(struct launch_files *launch)
{
    if (launch->is_loaded)
        return launch;
    size_t size = launch->traces.count * sizeof *launch->traces.items;
    launch->traces.items = memcpy(keep_zeroed(1, size), launch->traces.items, size);
    FOR_EACH (trace, launch->traces)
        load_trace(trace);
    clock_skew_correct(launch);
    LIST_SORT(launch->traces, oldest_trace_first);
    settle(launch);
    launch->is_loaded = true;
    return launch;
}

static int compare_with_launch(const void *id, const void *item)
{
    const struct launch_files *launch = item;
    return strcmp(id, launch->traces.items->header.launch);
}

/* A launch over several hosts has several roots; a bad ending is the one to keep. Only `run` knows
 * that it was stopped, and only the root itself what it sent. */
static void take_status(struct launch_files *launch, const struct launch_status *status)
{
    bool sent_no_signal = launch->status.sent_no_signal || status->sent_no_signal;
    if (!launch->status.was_stopped &&
        (!launch->has_status || status->signal || status->exit_status)) {
        launch->has_status = true;
        launch->status = *status;
    }
    launch->status.sent_no_signal = sent_no_signal;
}

void launch_add_status(struct launch_files *launch, const struct launch_status *status)
{
    take_status(launch, status);
    settle(launch);
}

/* The launches are in the order of their ids. */
static void add_status(const struct launches *launches, const struct launch_status *status)
{
    struct launch_files *launch = bsearch(status->id, launches->all.items, launches->all.count,
                                          sizeof *launch, compare_with_launch);
    if (launch)
        take_status(launch, status);
}

/* logrotate leaves empty files with a trace's name, less or more a number. They are no loss if the
 * trace itself is known to be whole, and not an earlier copy. */
static bool is_about_a_twin(const struct launch_files *launch, const char *trouble)
{
    FOR_EACH (trace, launch->traces) {
        const char *name = trace->name;
        const char *stem = memmem(trouble, strlen(trouble), name, strcspn(name, ".") + 1);
        if (stem && (stem == trouble || stem[-1] == '/') && !trace->may_be_running)
            return true;
    }
    return false;
}

static struct launches group(struct search *search)
{
    struct launches launches = {.unreadable = search->unreadable, .error = search->error};
    struct launch_files *last = NULL;
    LIST_SORT(search->traces, by_launch_and_start);
    FOR_EACH (trace, search->traces) {
        const char *id = trace->header.launch;
        if (!last || compare_with_launch(id, last))
            *(last = LIST_ADD(launches.all)) =
                (struct launch_files){.id = keep_clean(id, strlen(id))};
        add_trace(last, trace);
    }
    for (size_t i = 0; last && i < search->statuses.count; i++)
        add_status(&launches, &search->statuses.items[i]);
    FOR_EACH (launch, launches.all) {
        settle(launch);
        FOR_EACH (trouble, search->unreadable)
            if (strstr(*trouble, launch_tag(launch->id).text) && !is_about_a_twin(launch, *trouble))
                *LIST_ADD(launch->unreadable) = *trouble;
        FOR_EACH (loss, search->losses)
            *LIST_ADD(launch->unreadable) = *loss;
    }
    LIST_SORT(launches.all, newest_launch_first);
    return launches;
}

static const char *why_none(const struct search *search, const char *path)
{
    if (search->losses.count || search->unreadable.count)
        return *(search->losses.count ? search->losses : search->unreadable).items;
    return format("%s has no traces (*" VLMT_SUFFIX ")%s%s", path, search->hint ? "; " : "",
                  search->hint ? search->hint : "");
}

struct launches launches_scan(char *const *paths, size_t count)
{
    char *folder = keep_zeroed(PATH_MAX, 1);
    if (!count) {
        if (!setting_folder(folder) || access(folder, F_OK))
            return (struct launches){
                .error = format("%s does not exist; name a trace or a folder of traces", folder)};
        paths = &folder;
        count = 1;
    }
    struct search search = {0};
    for (size_t i = 0; i < count && !search.error; i++)
        search_path(&search, paths[i]);
    if (!search.error && !search.traces.count)
        search.error = why_none(&search, paths[0]);
    return group(&search);
}

static struct launches scan_names(const char *folder, const char *name_part)
{
    struct search search = {0};
    search_tracer_folder(&search, folder, name_part);
    return group(&search);
}

struct launches launches_scan_for_id(const char *folder, const char *id)
{
    struct launches found = scan_names(folder, launch_tag(id).text), within = {0};
    FOR_EACH (launch, found.all)
        if (launch_is_within(launch->id, id))
            *LIST_ADD(within.all) = *launch;
    return within;
}

struct launch_files *launches_scan_for_latest_ended(const char *folder)
{
    text_list times = search_tracer_times(folder);
    FOR_EACH (time, times) {
        struct launches parts = scan_names(folder, *time);
        FOR_EACH (part, parts.all) {
            if (launch_is_running(part))
                continue;
            struct launches wholes = launches_scan_for_id(folder, part->id);
            FOR_EACH (whole, wholes.all)
                if (!strcmp(whole->id, part->id) && !launch_is_running(whole))
                    return whole;
        }
    }
    return NULL;
}

struct launches launches_find(char *const *paths, size_t count)
{
    struct launches launches = launches_scan(paths, count);
    FOR_EACH (launch, launches.all)
        launch_load(launch);
    return launches;
}

void launches_close(struct launches *launches)
{
    FOR_EACH (launch, launches->all)
        FOR_EACH (trace, launch->traces)
            trace_close(trace);
}
