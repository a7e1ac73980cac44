/* quadratic-attention: the pass writes out an attention matrix. */
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/remedies/less_work.h"

struct finding find_quadratic_attention(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct spike *spike = &account->spike;
    struct edit without = {.kind_cuts = {[NEED_MATRIX] = 1}};
    uint64_t bytes = verify_saved_bytes(account, without);
    if (percent_of_gpu(bytes, evidence->gpu) < 4 || bytes < account->forecast.peak.bytes / 4)
        return NO_FINDING;
    /* An encoder's matrix explains why an image needed so much, and the image is the cause. */
    bool is_vision = spike->part == PHASE_VISION_ACTIVATIONS;
    bool is_aid = is_vision && (spike->is_unusual || !spike->earlier.serving_bytes);
    struct finding finding = {
        "quadratic-attention",
        "Attention wrote out its matrix, which grows with the square of the input.",
        is_aid ? NULL : "the matrices",
        is_aid              ? STANDING_AID
        : spike->is_unusual ? STANDING_CHANGED
                            : STANDING_WASTE,
        bytes,
        account->pinned[ROW_WORK] + account_waste_of(bytes),
        .pass_bytes = bytes,
        .is_own_need = true};
    if (forecast_failed(&account->forecast)->kind == NEED_MATRIX && spike->input.items <= 1 &&
        (needs_exact_rows(evidence) || !evidence_has_tensors(evidence)))
        EVIDENCE(finding, "The allocation of %s is a matrix over about %llu %s.",
                 BYTES(evidence->failure->bytes), (unsigned long long)needs_matrix_rows(evidence),
                 is_vision ? "patches" : "tokens");
    else
        EVIDENCE(finding, "The matrices are about %s of the pass's peak.", BYTES(bytes));
    uint64_t kept_bytes = less_work_layer_outputs(account, NEED_MATRIX);
    if (kept_bytes)
        EVIDENCE(finding, "Each layer's matrix is kept, about %s in all.", BYTES(kept_bytes));
    if (kept_bytes >= account->deficit.likely_bytes)
        FIX(finding, estimated(CHANGE_RELEASE_HOLDER, 0),
            "Keep only the matrices that you need, on the CPU: output_attentions=True keeps them "
            "all.");
    struct change change = replayed(CHANGE_EFFICIENT_ATTENTION, 0);
    /* A kernel that builds no matrix returns none. */
    if (!kept_bytes && bytes + finding.knock_on_bytes >= account->deficit.likely_bytes &&
        !offer_remedy(&finding, account, FLASH_ATTENTION, 0, change))
        FIX(finding, change,
            "Use flash attention or scaled_dot_product_attention, which never build the matrix, if "
            "this model has either.");
    if (!is_aid)
        less_work_by_input(&finding, account);
    return finding;
}
