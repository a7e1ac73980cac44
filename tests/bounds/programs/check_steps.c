/* Replays a trace of random_calls.c, and compares the ledger with the books in each mark. A second
 * ledger is rebuilt from its own state every few steps, and must keep up with the first. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "analyzer/replay/replay.h"

static void take(const struct record *record, void *ledger)
{
    ledger_apply(ledger, record, 0);
}

static struct ledger *rebuild(struct ledger *ledger)
{
    struct ledger *fresh = need(ledger_new(ledger->catalog.rules));
    fresh->catalog = ledger->catalog;
    ledger->catalog = (struct catalog){0};
    ledger_save(ledger, take, fresh);
    ledger_free(ledger);
    return fresh;
}

static bool agree(const struct ledger *one, const struct ledger *other)
{
    for (int i = 0; i < VLMT_MAX_DEVICES; i++)
        if (memcmp(&one->devices[i].usage, &other->devices[i].usage, sizeof(struct usage)) != 0)
            return false;
    return !memcmp(&one->counts, &other->counts, sizeof one->counts);
}

struct check {
    struct ledger *twin;
    int marks;
};

static void see(struct observer *observer, const struct step *step)
{
    struct check *check = observer->subject;
    const struct ledger *ledger = step->process->ledger;
    const struct ledger_counts *counts = &ledger->counts;
    ledger_apply(check->twin, step->record, step->thread);
    if (step->record->type != VLMT_MARK)
        return;
    const char *booked = keep_clean(step->record->text, step->record->text_bytes);
    const char *replayed =
        format("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64, counts->allocations, counts->frees,
               counts->live_bytes, counts->pinned_live_bytes);
    if (strcmp(booked, replayed) != 0)
        die(EXIT_UNREADABLE, "step %d: the books say %s, the replay %s", check->marks, booked,
            replayed);
    if (++check->marks % 7 == 0)
        check->twin = rebuild(check->twin);
    if (!agree(ledger, check->twin))
        die(EXIT_UNREADABLE, "step %d: a ledger that was restored differs", check->marks);
}

int main(int argc, char **argv)
{
    struct launches launches = launches_find(argv + 1, (size_t)argc - 1);
    if (launches.error)
        die(EXIT_UNREADABLE, "%s", launches.error);
    struct replay *replay = replay_new(&launches.all.items[0]);
    struct check check = {.twin = need(ledger_new(replay->processes.items[0].rules))};
    replay_play(replay, OBSERVER(&check, .see = see, .interests = SEES_ALL));
    ledger_free(check.twin);
    printf("steps %d\n", check.marks);
    return 0;
}
