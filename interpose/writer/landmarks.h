/* A trace is divided into epochs, any of which can later be dropped. This counts them, and knows
 * those that hold a moment which a diagnosis needs. For the writer's thread. */
#pragma once

#include "common/ledger/ledger.h"

/* The most important first. */
enum landmark {
    LANDMARK_FIRST_FATAL, /* the first failure that the program did not get over */
    LANDMARK_LAST_FATAL,
    LANDMARK_FIRST_FAILURE,
    LANDMARK_PEAK, /* plus the device */
    LANDMARK_COUNT = LANDMARK_PEAK + VLMT_MAX_DEVICES,
};

extern struct landmarks {
    uint32_t epoch; /* the current one */
    uint64_t epoch_start_us;
    uint32_t epochs[LANDMARK_COUNT];
    struct usage peaks[VLMT_MAX_DEVICES];
} landmarks;

/* Takes every record, once the ledger has. Keeps the header's VLMT_RAN_OUT up to date. */
void landmarks_see(const struct ledger *ledger, const struct record *record, uint64_t thread_id);
