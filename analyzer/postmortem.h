/* Everything that a report says about a launch, worked out once for every format. */
#pragma once

#include "analyzer/machine.h"
#include "analyzer/setup.h"
#include "analyzer/snapshot.h"

struct fix {
    const char *text;
};

struct finding {
    const char *id, *summary;
    text_list evidence;
    LIST(struct fix) fixes;
};

struct postmortem {
    const struct survey *survey;
    enum outcome outcome;
    struct setup setup;
    struct machines machines;
    size_t launch_count; /* that the paths held */

    const struct failure *failure;          /* NULL unless the outcome is oom */
    const struct gpu_snapshot *failure_gpu; /* at that moment */

    /* The GPUs at the moment that the user asked for: `survey->gpus.count` of them. */
    enum moment_kind moment;
    const struct failure *shown_failure; /* for AT_FAILURE; may be one that was recovered from */
    const struct gpu_snapshot **gpus;    /* by host and ordinal */
    const struct gpu_snapshot *focus;    /* the one that failed, or the fullest; NULL if none */
    size_t holder_limit;

    LIST(struct finding) findings; /* main cause first */
    text_list notes;
};

/* AT_DEFAULT is the failure, or else the peak. */
struct postmortem *postmortem_make(const struct survey *survey, struct moment moment);

/* The process's rank, from its name or its environment, or -1. */
long postmortem_rank(const struct replay_process *process);

/* A frame as it is shown. Strings are "" if unknown. */
struct place {
    const char *function, *class_name, *file;
    uint32_t line;   /* 0 if unknown */
    uint64_t offset; /* of a native frame, in its file */
    bool is_python;
};

/* Gives the next frame of *stack, innermost first, and moves on. Returns false after the last. */
bool postmortem_next_place(const struct replay_process *process, uint32_t *stack,
                           struct place *place);
