/* The hosts of one launch run at the same time. One whose traces say otherwise has a wrong clock,
 * and is taken to have first used CUDA when the others did. */
#include "analyzer/read/clock_skew.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/base/times.h"
#include "common/format/traits.h"

enum {
    /* Ranks take about this long to start one after another. */
    SLACK_US = 10 * SECOND_US
};

struct host_span {
    const char *name;
    uint64_t start_us, end_us;
};

static const char *host_of(struct trace *trace)
{
    static const char key[] = "host=";
    const char *host = "";
    struct trace_reader reader;
    trace_begin(&reader, trace);
    for (struct record r;
         !*host && trace_next(&reader, &r) && !record_has_flag(r.type, RECORD_IS_TIMED);)
        if (r.type == VLMT_INFO && r.text_bytes >= strlen(key) && !memcmp(r.text, key, strlen(key)))
            host = keep_clean(r.text + strlen(key), r.text_bytes - strlen(key));
    trace_end(&reader);
    return host;
}

static int earliest_first(const void *left, const void *right)
{
    const struct host_span *a = left, *b = right;
    return COMPARE(a->start_us, b->start_us);
}

void clock_skew_correct(struct launch_files *launch)
{
    if (launch->traces.count < 2)
        return;
    LIST(struct host_span) hosts = {0};
    const char **names = keep_zeroed(launch->traces.count, sizeof *names);
    for (size_t i = 0; i < launch->traces.count; i++) {
        const struct vlmt_header *header = &launch->traces.items[i].header;
        struct host_span *span = NULL;
        names[i] = host_of(&launch->traces.items[i]);
        FOR_EACH (host, hosts)
            span = strcmp(host->name, names[i]) ? span : host;
        if (!span)
            *(span = LIST_ADD(hosts)) = (struct host_span){names[i], UINT64_MAX, 0};
        if (header->start_time_us < span->start_us)
            span->start_us = header->start_time_us;
        if (header->start_time_us + header->alive_us > span->end_us)
            span->end_us = header->start_time_us + header->alive_us;
    }
    LIST_SORT(hosts, earliest_first);

    const struct host_span *middle = &hosts.items[hosts.count / 2];
    FOR_EACH (host, hosts) {
        bool is_behind = host->end_us + SLACK_US < middle->start_us;
        if (!is_behind && host->start_us <= middle->end_us + SLACK_US)
            continue;
        for (size_t i = 0; i < launch->traces.count; i++)
            if (!strcmp(names[i], host->name))
                launch->traces.items[i].header.start_time_us += middle->start_us - host->start_us;
        *LIST_ADD(launch->notes) = format(
            "the clock of %s seems to be %s %s that of %s. Its times were moved so that both first "
            "use CUDA together. The order of events between them is an estimate",
            host->name,
            time_span(is_behind ? middle->start_us - host->start_us
                                : host->start_us - middle->start_us),
            is_behind ? "behind" : "ahead of", middle->name);
    }
}
