/* One process of a replay: its trace, read one record ahead, and what its records have said. */
#pragma once

#include "analyzer/read/launches.h"
#include "analyzer/replay/host_samples.h"
#include "common/engines/facts.h"
#include "common/ledger/ledger.h"

/* An exception that a process printed. */
struct raised {
    uint64_t time_us; /* 0 if there is none */
    uint32_t class_name, stack;
    enum refusal refusal;
};

struct replay_process {
    size_t index; /* in the replay's list */
    /* The same process in the first replay, which outlasts a repeat: what a fact should name. */
    const struct replay_process *original;
    struct trace *trace;
    struct ledger *ledger;
    const char *host, *name, *command, *python, *tracer; /* "" if unknown */
    text_list variables;                                 /* NAME=value */
    text_list inputs;      /* the facts about a model and a --config file */
    text_list facts;       /* all of them, as KEY=value */
    text_list packages;    /* NAME VERSION */
    text_list rules_texts; /* the user's, as the trace has them */
    struct host_samples host_samples;
    struct replay_gpu *gpus[VLMT_MAX_DEVICES];
    uint64_t last_event_us; /* before the present step; of a record that thinning may drop */
    bool is_gone;           /* its memory has gone back to the driver */
    bool has_run_out, has_optimizer;
    struct raised raised; /* the last, unless a model has run or been loaded since */

    /* From a summary's start until the state that follows is whole: what is live is not known. */
    struct stretch *skipped;
    bool wants_events; /* an observer of the first replay may set this, and no stretch is skipped */

    /* Private to this folder. */
    uint64_t others_changes; /* seeking.c */
    struct trace_reader reader;
    struct rules *rules;
    const char *first_rules; /* the user's, which take precedence over the trace's; or NULL */
    struct package_name *package_names;
    struct record next;
    bool has_next;
    uint64_t next_time_us; /* of that record, or else of its death */
    uint64_t alive_us;     /* its last sign of life, once it has no next record */
};

/* Whether it has loaded a package or a library of that name so far. */
bool process_has_package(const struct replay_process *process, const char *name);

/* Has its ledger tell `see` of each change in what is held, from now on. */
void process_watch(struct replay_process *process,
                   void (*see)(const struct holding *holding, int sign, void *watcher),
                   void *watcher);

/* The rest is for this folder. A process must stay in place while it is open. */
void process_open(struct replay_process *process, struct trace *trace, const char *first_rules);
void process_close(struct replay_process *process);

/* Takes all the text of its repeat, which has been played to the end and is only closed after. */
void process_adopt(struct replay_process *process, struct replay_process *repeat);

/* Reads its next record. */
void process_fetch(struct replay_process *process);

/* Takes in what that record says besides who holds what: facts, rules and samples. */
void process_learn(struct replay_process *process);
