/* Keeps the file under its cap. Near that, it copies what is worth keeping to a new file, a little
 * at a time so that no hook has to wait. For the writer's thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "vlmtrace_format.h"

/* Moments whose epochs are kept whole, the most important first. */
enum landmark {
    LANDMARK_FIRST_FATAL, /* the first failure that the program did not get over */
    LANDMARK_FIRST_FAILURE,
    LANDMARK_PEAK, /* plus the device */
    LANDMARK_COUNT = LANDMARK_PEAK + VLMT_MAX_DEVICES,
};

/* Returns false without memory. */
bool thinning_set_up(uint64_t cap_bytes);

void thinning_begin_epoch(uint64_t time_us);

/* Takes note of the chunks stored since the last call, and returns their size. */
uint64_t thinning_add_piece(uint32_t magic);

/* The current epoch, and a landmark's being in one. */
uint32_t thinning_epoch(void);
void thinning_set_landmark(enum landmark landmark, uint32_t epoch);

/* Does a share of the work, if there is any. */
void thinning_step(void);
void thinning_stop(void);
bool thinning_is_under_way(void);
