/* What a reader must know to trust a report's figures. Each function adds none or more sentences.
 */
#pragma once

#include "analyzer/measure/snapshot.h"
#include "analyzer/report/outlook.h"

/* What the tracer said, and what is missing from the traces. */
void notes_on_traces(text_list *notes, const struct launch_summary *summary);

/* Whether the events of the time that was asked for are there. */
void notes_on_time(text_list *notes, const struct launch_summary *summary, uint64_t time_us);

/* What is unknown of a GPU. */
void notes_on_gpu(text_list *notes, const struct gpu_snapshot *gpu, gap_list gaps);

/* Whether some holder kept rising in a run that did not fail. */
void notes_on_rise(text_list *notes, const struct gpu_outlook *gpu);

/* Whether its peak is that of start-up. */
void notes_on_peak(text_list *notes, const struct gpu_summary *gpu);
