/* The sentences that every format for people shares. */
#pragma once

#include "analyzer/measure/stack_names.h"
#include "analyzer/report/comparison.h"

const char *phrase_since_start(const struct postmortem *report, uint64_t time_us);

/* "GPU 0", with what else tells it from the launch's others; and that, with its name and size. */
const char *phrase_gpu_name(const struct replay *replay, const struct replay_gpu *gpu);
const char *phrase_gpu(const struct postmortem *report, const struct gpu_snapshot *gpu);
const char *phrase_moment(const struct postmortem *report, const struct gpu_snapshot *gpu);

/* What happened: a few sentences. */
text_list phrase_verdict(const struct postmortem *report);
const char *phrase_finding_kind(const struct postmortem *report, const struct finding *finding);

const char *phrase_holder(const struct gpu_snapshot *gpu, const struct holder *holder);
const char *phrase_neighbour(const struct neighbour *neighbour);
const char *phrase_process(const struct launch_summary *summary,
                           const struct replay_process *process);
const char *phrase_setting(const struct launch_setting *setting);
const char *phrase_model(const struct model *model);
const char *phrase_host(const struct host *host);
const char *phrase_unused_gpu(const struct unused_gpu *unused);
const char *phrase_side(const struct postmortem *report);    /* of a comparison */
const char *phrase_change(const struct size_change *change); /* "+2.0 GiB", or "" for little */
