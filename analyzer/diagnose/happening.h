/* Settles what happened, from facts alone, before any cause is looked for. */
#pragma once

#include "analyzer/diagnose/evidence.h"

enum happening happening_of(const struct evidence *evidence);

/* The process that was killed while its host or its control group had no memory left, or NULL. */
const struct replay_process *happening_host_victim(const struct launch_summary *summary);

/* Whether, at its last sample, the control group was at its limit. */
bool happening_is_group_full(const struct replay_process *process);

/* Whether the host had next to nothing left at the end. */
bool happening_is_host_full(const struct replay_process *process);
