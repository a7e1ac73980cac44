/* A spike that no one input explains: several threads were each in a pass. */
#include "analyzer/diagnose/causes/cause.h"

struct finding find_overlapping_passes(const struct account *account)
{
    const struct overlap *overlap = &account->evidence->work->overlap;
    if (!account_has_overlap(account))
        return NO_FINDING;
    uint64_t count = overlap->count + 1;
    uint64_t room_bytes = account->rows[ROW_WORK] + account->rows[ROW_KEPT] +
                          account->rows[ROW_STRANDED] + evidence_free_bytes(account->evidence);
    uint64_t fitting = larger(smaller(room_bytes / (2 * overlap->pass_bytes), count / 2), 1);
    struct finding finding = {
        spike_id(NEED_PLAIN, account->spike.part),
        format("%llu passes ran at once, each on a thread of its own.", (unsigned long long)count),
        "the other passes",
        STANDING_CHANGED,
        overlap->held_bytes,
        .knock_on_bytes = account->forecast.peak.bytes + account->rows[ROW_STRANDED],
        .is_sure = true};
    EVIDENCE(finding, "One needs up to %s inside the model.", BYTES(overlap->pass_bytes));
    FIX(finding, estimated(CHANGE_SCALE_BATCH, (double)fitting / (double)count),
        "Let %s into the model at a time, with a lock, a semaphore or fewer workers.",
        fitting > 1 ? format("%llu threads", (unsigned long long)fitting) : "one thread");
    return finding;
}
