/* Decides which launch deserves a post-mortem, replaying as few as it can. */
#pragma once

#include "analyzer/report/postmortem.h"

enum ending {
    ENDING_HEALTHY, /* or it still runs */
    ENDING_STOPPED, /* by somebody: Ctrl-C, kill, docker stop */
    ENDING_KILLED,  /* by SIGKILL or by an unknown signal, so perhaps by somebody */
    ENDING_FAILED,
};

/* By its headers and its status. A launch with any of them may also have run out of memory. */
enum ending triage_ending(struct launch_files *launch);

struct triage {
    const struct launch_files *launch;
    struct launch_summary *summary;
    struct postmortem *report; /* as requested, if the choice took one; or NULL */
    bool lacked_memory;        /* by a diagnosis; one is made only where the choice turns on it */
    size_t stopped_count;      /* of later launches that were stopped or killed */
};

/* The latest launch that failed or lacked memory. One that was killed counts as failed, unless the
 * next such before it lacked memory. Without any, the latest. */
struct triage triage_launches(const struct launches *launches,
                              const struct postmortem_request *request);

/* For a launch that the user named. */
struct triage triage_take(struct launch_files *launch, const struct postmortem_request *request);
