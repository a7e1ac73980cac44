/* The reader limits how many notes a trace may have. */
#include "analyzer/measure/tracer_notes.h"

static void see(struct observer *observer, const struct step *step)
{
    struct tracer_notes *notes = observer->subject;
    const struct record *record = step->record;
    if (record->type != VLMT_NOTE)
        return;
    *LIST_ADD(notes->all) = keep_clean(record->text, record->text_bytes);
    notes->has_missed_events |= record->note.is_gap != 0;
}

struct observer tracer_notes_observer(struct tracer_notes *notes)
{
    *notes = (struct tracer_notes){0};
    return (struct observer){notes, .see = see, .interests = SEES_THE_REST};
}
