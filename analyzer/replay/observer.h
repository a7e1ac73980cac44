/* An observer learns one kind of fact from a replay, which shows the same steps to any number of
 * them. Each is a file with a function that returns one, and a row wherever a replay is played. */
#pragma once

#include "analyzer/replay/gpu.h"

/* One record, already applied to its process's ledger. Valid until the next step. */
struct step {
    uint64_t number; /* from 1 */
    uint64_t time_us;
    uint64_t thread;
    struct replay_process *process;
    const struct record *record;
    struct replay_gpu *gpu;    /* the one that the record names, or NULL, as for any free */
    const struct usage *usage; /* of that GPU, if there is one */
};

/* Nearly all steps are allocations and frees. An observer costs nothing on those it does not see.
 */
enum interest {
    SEES_ALLOCATIONS = 1, /* of tensors and of blocks */
    SEES_FREES = 2,
    SEES_THE_REST = 4,
    SEES_ALL = 7,
};

struct replay;

/* Any function may be NULL. Observers are called in the order of their list. A replay stops early
 * once none has an interest or a step that is still due. */
struct observer {
    void *subject; /* what it works on */

    void (*begin)(struct observer *observer, struct replay *replay);
    void (*see)(struct observer *observer, const struct step *step);
    void (*end)(struct observer *observer, struct replay *replay);
    unsigned interests; /* once it has begun, change them only with observer_want */

    /* Is called at `due_step`, after all have seen that. Returns the next such step, or 0. */
    uint64_t (*reach)(struct observer *observer, struct replay *replay, const struct step *step);
    uint64_t due_step;

    /* Is called before the first step or death at `alarm_us` or later. Returns the next such time.
     */
    uint64_t (*wake)(struct observer *observer, struct replay *replay, uint64_t time_us);
    uint64_t alarm_us;

    struct audience *audience; /* private */
};
typedef LIST(struct observer) observer_list;

/* A list of one with these members. */
#define OBSERVER(...) ((observer_list){&(struct observer){__VA_ARGS__}, 1})

/* Holds from the next step on. */
void observer_want(struct observer *observer, unsigned interests);

/* The rest is for this folder: the observers of one replay. */
struct audience {
    struct replay *replay;
    observer_list all;
    struct observer **interested[3]; /* for each interest's bit; they end with NULL */
    uint64_t alarm_us;               /* the earliest */
    uint64_t due_step;               /* likewise; or 0, if those lists need a look first */
};

void audience_begin(struct audience *audience, struct replay *replay, observer_list observers);
void audience_end(struct audience *audience);

/* Brings the lists up to date. Returns whether anyone waits for another step. */
bool audience_gather(struct audience *audience);

void audience_wake(struct audience *audience, uint64_t time_us);
void audience_reach(struct audience *audience, const struct step *step);

static inline void audience_show(const struct audience *audience, enum interest interest,
                                 const struct step *step)
{
    for (struct observer **at = audience->interested[__builtin_ctz(interest)]; *at; at++)
        (*at)->see(*at, step);
}
