/* unused-kv-cache: a pass keeps every layer's keys and values, and no token is generated from them.
 */
#include "analyzer/diagnose/causes/cause.h"

/* As a reference model's or a teacher's, whose output the step holds on to. */
static struct finding find_left(const struct account *account)
{
    uint64_t bytes = account->rows[ROW_GROWN_CACHE];
    if (percent_of_gpu(bytes, account->evidence->gpu) < 4)
        return NO_FINDING;
    struct finding finding = {"unused-kv-cache",
                              "A step of training holds the KV cache of an earlier pass.",
                              "the KV cache",
                              STANDING_WASTE,
                              bytes,
                              .knock_on_bytes = account->rows[ROW_STRANDED]};
    FOR_EACH (kept, account->evidence->work->kept) {
        if (account_row_of(account, kept) == ROW_GROWN_CACHE && !finding.evidence.count)
            EVIDENCE(finding, "It was made in %s.",
                     stack_inner_title(account->evidence->failure->process, kept->stack));
    }
    FIX(finding, replayed(CHANGE_NO_CACHE, 0),
        "Call that model with use_cache=False, or drop its output before the step.");
    return finding;
}

struct finding find_unused_kv_cache(const struct account *account)
{
    if (account->forecast.purpose.is_training)
        return find_left(account);
    uint64_t bytes = verify_saved_bytes(account, (struct edit){.kind_cuts = {[NEED_CACHE] = 1}});
    if (!account->forecast.is_cache_unused || bytes < account->forecast.peak.bytes / 4 ||
        bytes < MIB)
        return NO_FINDING;
    struct finding finding = {"unused-kv-cache",
                              "The pass keeps a KV cache from every layer, and nothing reads it.",
                              "the KV cache",
                              account->spike.is_unusual ? STANDING_CHANGED : STANDING_WASTE,
                              bytes,
                              .knock_on_bytes = account->pinned[ROW_WORK] + account_waste_of(bytes),
                              .pass_bytes = bytes};
    EVIDENCE(finding, "It would have come to about %s.",
             BYTES(account->forecast.peak.kind_bytes[NEED_CACHE]));
    EVIDENCE(finding, "The model runs without an output head, so it generates no tokens.");
    FIX(finding, replayed(CHANGE_NO_CACHE, 0), "Call the model with use_cache=False.");
    return finding;
}
