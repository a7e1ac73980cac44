/* When the set of traces changes, all are opened anew. That is quick, since a replay seeks. */
#include "analyzer/monitor/follower.h"

#include <string.h>

#include "analyzer/base/times.h"
#include "common/base/hash.h"

enum {
    MOST_LAUNCHES = 64,
    SCAN_US = SECOND_US,
    SCAN_SHARE = 250, /* a large folder is scanned so seldom that it takes one part in this many */
};

struct followed {
    struct launch_files *launch;
    struct live *live;
};

struct follower {
    char *const *paths;
    size_t path_count;
    bool is_lasting;
    const void *mark;
    uint64_t scan_due_us;
    uint64_t retired_us; /* the latest end of a launch whose failures are counted for good */
    uint64_t signature;  /* of the traces that are followed */
    struct launches launches;
    size_t count;
    struct followed all[MOST_LAUNCHES]; /* newest first */
    struct readings readings;
};

struct follower *follower_new(char *const *paths, size_t count, bool is_lasting)
{
    struct follower *follower = keep_zeroed(1, sizeof *follower);
    follower->paths = paths;
    follower->path_count = count;
    follower->is_lasting = is_lasting;
    follower->mark = keep_mark();
    return follower;
}

static uint64_t end_of(const struct launch_files *launch)
{
    uint64_t end_us = 0;
    FOR_EACH (trace, launch->traces)
        keep_larger(&end_us, trace->header.start_time_us + trace->header.alive_us);
    return end_us;
}

/* Returns their signature. */
static uint64_t choose(const struct follower *follower, const struct launches *launches,
                       struct launch_files *chosen[MOST_LAUNCHES], size_t *count)
{
    uint64_t signature = 1, since_us = less_by(time_now_us(), (MINUTE_SECONDS + 1) * SECOND_US);
    *count = 0;
    if (!launches->all.items)
        return signature;
    for (int wants_running = 1; wants_running >= 0; wants_running--)
        FOR_EACH (launch, launches->all)
            if (launch_is_running(launch) == wants_running && *count < MOST_LAUNCHES &&
                (wants_running || (follower->is_lasting && end_of(launch) >= since_us)))
                chosen[(*count)++] = launch;
    if (!*count && launches->all.count && end_of(launches->all.items) > follower->retired_us)
        chosen[(*count)++] = launches->all.items;
    for (size_t i = 0; i < *count; i++)
        FOR_EACH (trace, chosen[i]->traces)
            signature += hash_mix(hash_bytes(trace->path, strlen(trace->path)),
                                  trace->header.start_time_us + trace->is_running);
    return signature;
}

/* Counts the failures of those that are not chosen again. */
static void retire(struct follower *follower, struct launch_files *const *chosen, size_t count)
{
    for (const struct followed *own = follower->all; own < follower->all + follower->count; own++) {
        bool stays = false;
        for (size_t i = 0; i < count; i++)
            stays |= !strcmp(chosen[i]->id, own->launch->id);
        if (stays)
            continue;
        struct live_report report = live_report_make(own->live, NULL);
        readings_retire(&follower->readings, &report);
        if (!launch_is_running(own->launch))
            keep_larger(&follower->retired_us, end_of(own->launch));
    }
}

static void open_anew(struct follower *follower)
{
    struct launch_files *chosen[MOST_LAUNCHES];
    for (size_t i = 0; i < follower->count; i++)
        live_free(follower->all[i].live);
    launches_close(&follower->launches);
    keep_no_more(follower->mark);
    follower->launches = launches_scan(follower->paths, follower->path_count);
    follower->signature = choose(follower, &follower->launches, chosen, &follower->count);
    for (size_t i = 0; i < follower->count; i++)
        follower->all[i] = (struct followed){chosen[i], live_new(launch_load(chosen[i]), false)};
}

static void scan(struct follower *follower)
{
    struct launch_files *chosen[MOST_LAUNCHES];
    size_t count;
    const void *mark = keep_mark();
    uint64_t start_us = time_steady_us();
    struct launches now = launches_scan(follower->paths, follower->path_count);
    uint64_t end_us = time_steady_us();
    follower->scan_due_us =
        end_us + larger(SCAN_US, SCAN_SHARE * smaller(end_us - start_us, SCAN_US / 20));
    bool has_changed = choose(follower, &now, chosen, &count) != follower->signature;
    if (has_changed)
        retire(follower, chosen, count);
    launches_close(&now);
    keep_no_more(mark);
    if (has_changed)
        open_anew(follower);
}

const struct readings *follower_read(struct follower *follower)
{
    if (time_steady_us() >= follower->scan_due_us)
        scan(follower);
    readings_begin(&follower->readings);
    for (const struct followed *own = follower->all; own < follower->all + follower->count; own++) {
        live_advance(own->live);
        if (follower->is_lasting && !launch_is_running(own->launch))
            live_bury(own->live, time_now_us());
        const void *mark = keep_mark();
        struct live_report report = live_report_make(own->live, NULL);
        readings_add(&follower->readings, &report);
        keep_no_more(mark);
    }
    return &follower->readings;
}
