/* wide-weights: the weights are at 32 bits, and the checkpoint or the arithmetic at 16. */
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/forecast/loading.h"

static uint64_t cast_bytes(const struct account *account)
{
    uint64_t bytes = verify_saved_bytes(account, (struct edit){.kind_cuts = {[NEED_CAST] = 1}});
    FOR_EACH (kept, account->evidence->work->kept)
        bytes += evidence_role(account->evidence, kept->stack)->is_cast ? kept->bytes : 0;
    return bytes;
}

static const char *summary_of(const struct account *account, bool has_casts)
{
    const struct evidence *evidence = account->evidence;
    const struct model_load *load = loading_current(evidence);
    if (has_casts)
        return "The weights are at 32 bits, and autocast keeps a 16-bit copy beside them.";
    return load && loading_is_wide(evidence, load) && !load->files.bytes &&
                   loading_is_made_wide(evidence)
               ? "The model is put on the GPU at 32 bits."
               : "The weights were loaded at 32 bits, twice the size of the checkpoint.";
}

struct finding find_wide_weights(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct model_load *load = loading_current(evidence);
    bool is_loading_wide = load && loading_is_wide(evidence, load);
    uint64_t copy_bytes = cast_bytes(account);
    uint64_t bytes =
        larger(account->rows[ROW_WIDTH] + (is_loading_wide ? account->forecast.peak.bytes / 2 : 0),
               smaller(copy_bytes, account->rows[ROW_WEIGHTS] / 2));
    /* Training keeps its weights at 32 bits on purpose. */
    if (percent_of_gpu(bytes, evidence->gpu) < 2 || account->forecast.purpose.is_training ||
        account->rows[ROW_TRAINING] || (copy_bytes && evidence->work->optimizer))
        return NO_FINDING;
    struct finding finding = {
        "wide-weights",
        summary_of(account, copy_bytes),
        "the surplus width",
        STANDING_WASTE,
        bytes + copy_bytes,
        .knock_on_bytes =
            (account->rows[ROW_STRANDED] + (load ? 0 : account->forecast.peak.bytes)) / 2};
    if (account->rows[ROW_WIDTH] || !copy_bytes)
        EVIDENCE(finding, "At 32 bits they take %s, and at 16 bits %s.", BYTES(2 * bytes),
                 BYTES(bytes));
    if (copy_bytes)
        EVIDENCE(finding, "The copy takes about %s.", BYTES(copy_bytes));
    const char *type = launch_config_requested(evidence->setup, ROLE_DTYPE);
    if (type)
        EVIDENCE(finding, "%s %s was requested.", launch_config_name(evidence->setup, ROLE_DTYPE),
                 type);
    struct change change = replayed(CHANGE_SCALE_WEIGHTS, 0.5);
    if (!offer_remedy(&finding, account, HALF_WIDTH, 0, change))
        FIX(finding, change,
            "Make the model bfloat16 or float16 before it goes to the GPU, which halves the "
            "weights.");
    return finding;
}
