/* unused-kv-cache: a pass keeps every layer's keys and values, and no token is generated from them.
 */
#include "analyzer/diagnose/causes/cause.h"

struct finding find_unused_kv_cache(const struct account *account)
{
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
