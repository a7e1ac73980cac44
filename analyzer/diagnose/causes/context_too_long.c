/* context-too-long: the KV cache follows the context length, and does not fit. */
#include "analyzer/diagnose/budget.h"
#include "analyzer/diagnose/causes/cause.h"

#define DOES_NOT_FIT "The KV cache for this context length does not fit beside the weights."

/* By the interrupted pass, with what it failed to get. */
static uint64_t made_bytes(const struct forecast *forecast)
{
    uint64_t bytes = 0;
    for (const struct need *need = forecast->needs.items; need <= forecast_failed(forecast); need++)
        bytes += need->kind == NEED_CACHE && need->death > forecast->failed ? need->bytes : 0;
    return bytes;
}

static struct finding find_grown(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    uint64_t pass_bytes =
        account->spike.phase == PHASE_COUNT ? account->forecast.peak.kind_bytes[NEED_CACHE] : 0;
    uint64_t bytes = account->rows[ROW_GROWN_CACHE] + pass_bytes;
    uint64_t reached_bytes =
        larger(evidence_need_bytes(evidence, PHASE_KV_CACHE),
               account->rows[ROW_GROWN_CACHE] + made_bytes(&account->forecast));
    uint64_t room_bytes =
        less_by(evidence_headroom_bytes(evidence), evidence->work->loads.unnamed_bytes);
    bool has_grown = account->forecast.earlier && !account->spike.rise_bytes &&
                     !account->forecast.purpose.is_training;
    if (percent_of_gpu(bytes, evidence->gpu) < 4 ||
        (!pass_bytes && bytes < account->forecast.peak.bytes / 2) ||
        reached_bytes < room_bytes / (has_grown ? 3 : 2))
        return NO_FINDING;
    struct finding finding = {"context-too-long",
                              account->rows[ROW_GROWN_CACHE] || account->forecast.earlier
                                  ? "The KV cache grew with the sequences until the GPU was full."
                                  : DOES_NOT_FIT,
                              "the KV cache",
                              has_grown ? STANDING_CHANGED : STANDING_RESERVE,
                              bytes,
                              .is_own_need = true};
    EVIDENCE(finding, "It had reached %s.", BYTES(reached_bytes));
    /* Each new turn or token is added before the oldest is dropped, and leaves gaps behind. */
    uint64_t wanted_bytes = offer_wanted_bytes(account) + has_grown * bytes / 5;
    double share =
        verify_rounded((double)larger(less_by(bytes, wanted_bytes),
                                      less_by(bytes, account->deficit.likely_bytes) / 2) /
                       (double)bytes);
    if (share > 0)
        FIX(finding,
            estimated(has_grown && account->forecast.growth < 1.5 ? CHANGE_SCALE_CACHE
                                                                  : CHANGE_SCALE_INPUT,
                      share),
            "Shorten the context or run fewer sequences at once, to %.2g%% or less; or quantise "
            "the cache.",
            100 * share);
    return finding;
}

struct finding find_context_too_long(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *gpu = evidence->gpu;
    if (!evidence->work->is_setting_aside)
        return find_grown(account);
    uint64_t held_bytes = evidence_held_cache_bytes(evidence),
             need_bytes = held_bytes + account->forecast.peak.bytes;
    uint64_t room_bytes = held_bytes + gpu->free_bytes, tokens = budget_context_tokens(evidence);
    if (evidence->fraction_flag || percent_of_gpu(need_bytes, gpu) < 4 ||
        account_is_full_of_weights(account))
        return NO_FINDING;
    struct finding finding = {"context-too-long", DOES_NOT_FIT, "the KV cache",
                              STANDING_RESERVE,   need_bytes,   .is_own_need = true};
    EVIDENCE(finding, "It needs at least %s, and there is room for %s.",
             BYTES_BESIDE(evidence_cache_bytes(evidence), room_bytes),
             BYTES_BESIDE(room_bytes, evidence_cache_bytes(evidence)));
    if (tokens && evidence->context_flag)
        EVIDENCE(finding, "The context is %llu tokens%s.", (unsigned long long)tokens,
                 launch_config_number(evidence->setup, ROLE_CONTEXT_TOKENS) > 0
                     ? ""
                     : ", the model's own, if nothing lowered it");

    /* The work, and perhaps a vision model, come after the cache. */
    uint64_t later_bytes =
        evidence_has_tensors(evidence)
            ? room_bytes / 2
            : smaller(larger(gpu->total_bytes / 16, 768 * MIB), room_bytes / 4 * 3) +
                  evidence->model->projector_bytes * 3 / 2;
    uint64_t missing_bytes = less_by(need_bytes + later_bytes, room_bytes);
    if (offer_smaller_cache(&finding, account, missing_bytes))
        offer_remedy(&finding, account, NARROW_CACHE, 0, estimated(CHANGE_SCALE_CACHE, 0.53));
    else
        offer_remedy(&finding, account, OFFLOAD_WEIGHTS, (double)missing_bytes,
                     estimated(CHANGE_OFFLOAD_WEIGHTS, 0));
    return finding;
}
