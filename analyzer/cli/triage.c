/* Goes back through the launches by their headers, and replays those that leave a doubt. */
#include "analyzer/cli/triage.h"

#include <signal.h>

#include "analyzer/launcher/child.h"
#include "analyzer/read/signs.h"
#include "analyzer/report/postmortem.h"

enum {
    /* Older launches than these are opened only if their headers give a reason. */
    RECENT_COUNT = 4,
};

enum ending triage_ending(struct launch_files *launch)
{
    struct launch_summary headers = summary_of_headers(launch);
    if (!summary_ended_badly(&headers))
        return ENDING_HEALTHY;
    int number = headers.signal ? headers.signal : headers.exit_status - EXIT_SIGNAL_BASE;
    if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT ||
        (launch->has_status && launch->status.was_stopped))
        return ENDING_STOPPED;
    /* A worker's exit status is no guide: Python's exit with 1 at Ctrl-C. */
    bool is_signal_unknown = !signs_has_root_ending(launch);
    return is_signal_unknown || number == SIGKILL ? ENDING_KILLED : ENDING_FAILED;
}

/* Loads a copy, so that all its memory can be given back. */
static struct launch_files *load_copy(const struct launch_files *launch)
{
    struct launch_files *copy = keep_zeroed(1, sizeof *copy);
    *copy = *launch;
    return launch_load(copy);
}

/* An engine that gives up, or that the host's kernel kills, has had no request refused. That takes
 * a diagnosis to tell, and mostly happens at start-up. */
static bool may_have_lacked_memory(const struct launch_files *launch, enum ending ending,
                                   bool is_recent)
{
    bool is_marked = signs_has_failure_mark(launch);
    if (ending != ENDING_HEALTHY && (is_marked || (is_recent && signs_is_short(launch))))
        return true;
    return (is_marked || is_recent) && signs_ends_near_failure(launch);
}

static bool lacked_memory(const struct launch_summary *summary)
{
    return summary->outcome == OUTCOME_OOM ||
           (summary_ended_badly(summary) &&
            postmortem_make(summary, (struct moment){0}, NULL)->has_cause);
}

struct triage triage_launches(const struct launches *launches)
{
    struct triage fallback = {0};
    bool has_killed = false;
    size_t stopped_count = 0;
    for (size_t i = 0; i < launches->all.count && launches->all.count > 1; i++) {
        struct launch_files *launch = &launches->all.items[i];
        enum ending ending = triage_ending(launch);
        if (ending == ENDING_FAILED && !has_killed)
            return (struct triage){summary_make(launch_load(launch)), false, stopped_count};

        bool is_first_killed = ending == ENDING_KILLED && !has_killed;
        if (is_first_killed || ending == ENDING_FAILED ||
            may_have_lacked_memory(launch, ending, i < RECENT_COUNT)) {
            const void *mark = keep_mark();
            struct launch_summary *summary = summary_make(load_copy(launch));
            if (lacked_memory(summary))
                return (struct triage){summary, true, stopped_count};
            if (is_first_killed || !i) {
                fallback = (struct triage){summary, false, stopped_count};
            } else {
                replay_free(summary->replay);
                keep_no_more(mark);
            }
        }
        if (ending == ENDING_FAILED)
            break;
        has_killed |= ending == ENDING_KILLED;
        stopped_count += ending != ENDING_HEALTHY;
    }
    if (!fallback.summary)
        fallback.summary = summary_make(launch_load(launches->all.items));
    return fallback;
}
