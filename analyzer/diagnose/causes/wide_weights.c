/* wide-weights: a 16-bit checkpoint was loaded at 32 bits. */
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/forecast/loading.h"

struct finding find_wide_weights(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct model_load *load = loading_current(evidence);
    bool is_loading_wide = load && loading_is_wide(evidence, load);
    uint64_t bytes =
        account->rows[ROW_WIDTH] + (is_loading_wide ? account->forecast.peak.bytes / 2 : 0);
    /* Training keeps its weights at 32 bits on purpose. */
    if (percent_of_gpu(bytes, evidence->gpu) < 2 || account->forecast.purpose.is_training ||
        account->rows[ROW_TRAINING])
        return NO_FINDING;
    struct finding finding = {
        "wide-weights",
        is_loading_wide && !load->files.bytes && loading_is_made_wide(evidence)
            ? "The model is put on the GPU at 32 bits."
            : "The weights were loaded at 32 bits, twice the size of the checkpoint.",
        "the surplus width",
        STANDING_WASTE,
        bytes,
        .knock_on_bytes =
            (account->rows[ROW_STRANDED] + (load ? 0 : account->forecast.peak.bytes)) / 2};
    EVIDENCE(finding, "At 32 bits they take %s, and at 16 bits %s.", BYTES(2 * bytes),
             BYTES(bytes));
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
