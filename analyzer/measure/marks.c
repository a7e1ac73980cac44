/* A program may set marks for ever, so only those that are left at the end are kept. */
#include "analyzer/measure/marks.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

static void see(struct observer *observer, const struct step *step)
{
    struct marks *marks = observer->subject;
    if (step->record->type != VLMT_MARK)
        return;
    if (marks->count == COUNT(marks->items)) {
        free((char *)marks->items[0].name);
        memmove(marks->items, marks->items + 1, --marks->count * sizeof *marks->items);
    }
    struct mark *mark = &marks->items[marks->count++];
    *mark = (struct mark){.name = need(text_clean(step->record->text, step->record->text_bytes)),
                          .time_us = step->time_us,
                          .pid = step->process->trace->header.pid};
    for (int ordinal = 0; ordinal < VLMT_MAX_DEVICES; ordinal++)
        mark->used_bytes += usage_in_use(&step->process->ledger->devices[ordinal].usage);
}

static void end(struct observer *observer, struct replay *replay)
{
    (void)replay;
    struct marks *marks = observer->subject;
    FOR_EACH (mark, *marks)
        keep((char *)mark->name);
}

struct observer marks_observer(struct marks *marks)
{
    marks->count = 0;
    return (struct observer){marks, .see = see, .end = end, .interests = SEES_THE_REST};
}
