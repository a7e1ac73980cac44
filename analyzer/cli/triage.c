/* Goes back through the launches by their headers, and replays those that leave a doubt. */
#include "analyzer/cli/triage.h"

#include <signal.h>

#include "analyzer/launcher/child.h"
#include "analyzer/read/signs.h"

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

struct triage triage_take(struct launch_files *launch, const struct postmortem_request *request)
{
    return (struct triage){launch, .summary = summary_make(launch, request->at)};
}

static bool lacked_memory(struct triage *triage, const struct postmortem_request *request)
{
    if (triage->summary->outcome == OUTCOME_OOM || !summary_ended_badly(triage->summary))
        return triage->summary->outcome == OUTCOME_OOM;
    triage->report = postmortem_make(triage->summary, request);
    return triage->report->has_cause;
}

struct triage triage_launches(const struct launches *launches,
                              const struct postmortem_request *request)
{
    struct triage fallback = {0};
    bool has_killed = false;
    size_t stopped_count = 0;
    for (size_t i = 0; i < launches->all.count && launches->all.count > 1; i++) {
        struct launch_files *launch = &launches->all.items[i];
        enum ending ending = triage_ending(launch);
        if (ending == ENDING_FAILED && !has_killed) {
            struct triage failed = triage_take(launch_load(launch), request);
            failed.stopped_count = stopped_count;
            return failed;
        }

        bool is_first_killed = ending == ENDING_KILLED && !has_killed;
        if (is_first_killed || ending == ENDING_FAILED ||
            may_have_lacked_memory(launch, ending, i < RECENT_COUNT)) {
            const void *mark = keep_mark();
            struct triage tried = triage_take(load_copy(launch), request);
            tried.stopped_count = stopped_count;
            tried.lacked_memory = lacked_memory(&tried, request);
            if (tried.lacked_memory)
                return tried;
            if (is_first_killed || !i) {
                fallback = tried;
            } else {
                replay_free(tried.summary->replay);
                keep_no_more(mark);
            }
        }
        if (ending == ENDING_FAILED)
            break;
        has_killed |= ending == ENDING_KILLED;
        stopped_count += ending != ENDING_HEALTHY;
    }
    return fallback.summary ? fallback : triage_take(launch_load(launches->all.items), request);
}
