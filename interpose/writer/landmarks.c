/* Follows failures and peaks. */
#include "interpose/writer/landmarks.h"

#include "interpose/base/at_fork.h"
#include "interpose/base/state.h"
#include "interpose/journal/ring_file.h"

struct landmarks landmarks;
AT_FORK_RESET(landmarks);

static struct {
    bool has_failed;
    uint64_t stuck_thread;  /* of the first failure that is not yet got over, or 0 */
    bool is_stuck_for_good; /* PyTorch gave up on it */
} failures;
AT_FORK_RESET(failures);

static void see_failure(bool is_by_torch, uint64_t thread_id)
{
    if (!failures.has_failed)
        landmarks.epochs[LANDMARK_FIRST_FAILURE] = landmarks.epoch;
    failures.has_failed = true;
    if (is_by_torch || !state_has_torch)
        landmarks.epochs[LANDMARK_LAST_FATAL] = landmarks.epoch;
    if (!failures.stuck_thread || (is_by_torch && !failures.is_stuck_for_good)) {
        failures.stuck_thread = thread_id;
        failures.is_stuck_for_good = is_by_torch;
        landmarks.epochs[LANDMARK_FIRST_FATAL] = landmarks.epoch;
        ring_file_mark(VLMT_RAN_OUT, true);
    }
}

static void see_allocation(const struct ledger *ledger, uint64_t device, uint64_t thread_id)
{
    if (thread_id == failures.stuck_thread && !failures.is_stuck_for_good) {
        failures.stuck_thread = 0;
        ring_file_mark(VLMT_RAN_OUT, false);
    }
    const struct usage *usage = &ledger->devices[device].usage;
    if (usage_exceeds(usage, &landmarks.peaks[device])) {
        landmarks.peaks[device] = *usage;
        landmarks.epochs[LANDMARK_PEAK + device] = landmarks.epoch;
    }
}

void landmarks_see(const struct ledger *ledger, const struct record *record, uint64_t thread_id)
{
    if (record->type == VLMT_TENSOR)
        see_allocation(ledger, record->tensor.device, thread_id);
    else if (record->type == VLMT_ALLOC)
        see_allocation(ledger, record->alloc.device, thread_id);
    else if (record_is_out_of_memory(record))
        see_failure(record->failure.memory == VLMT_TORCH, thread_id);
}
