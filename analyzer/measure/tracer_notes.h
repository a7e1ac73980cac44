/* What the tracer had to say of its own work. */
#pragma once

#include "analyzer/replay/replay.h"

struct tracer_notes {
    text_list all; /* cleaned, in order, and with repeats */
    bool has_missed_events;
};

struct observer tracer_notes_observer(struct tracer_notes *notes);
