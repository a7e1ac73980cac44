/* autograd-enabled: activations are kept for a backward pass that never comes. */
#include "analyzer/diagnose/causes/cause.h"

enum {
    WORKSPACE_BYTES = 36 * MIB /* cuBLAS's, which the first pass makes, lie among its graph */
};

struct finding find_autograd_enabled(const struct account *account)
{
    const struct forecast *forecast = &account->forecast;
    const struct failure *failure = account->evidence->failure;
    if (!forecast->purpose.is_recording || forecast->purpose.is_training)
        return NO_FINDING;
    uint64_t pass_bytes = verify_saved_bytes(account, (struct edit){.stops_saving = true});
    uint64_t earlier_bytes = account->rows[ROW_SAVED];
    if (pass_bytes + earlier_bytes < MIB)
        return NO_FINDING;
    struct finding finding = {
        "autograd-enabled",
        "Autograd kept each layer's activations, for a backward pass that the trace does not show.",
        "autograd",
        forecast->earlier || account->spike.is_unusual ? STANDING_CHANGED : STANDING_WASTE,
        pass_bytes + earlier_bytes,
        .knock_on_bytes =
            account->pinned[ROW_SAVED] + account->pinned[ROW_WORK] + account_waste_of(pass_bytes),
        .pass_bytes = pass_bytes};
    if (evidence_role(account->evidence, failure->stack)->grad_mode == GRAD_ON)
        EVIDENCE(finding, "Autograd was on in %s.",
                 stack_outer_title(failure->process, failure->stack));
    if (pass_bytes >= MIB)
        EVIDENCE(finding, "This pass needs about %s with it, and %s without.",
                 BYTES(forecast->peak.bytes), BYTES(forecast->peak.bytes - pass_bytes));
    if (earlier_bytes > WORKSPACE_BYTES)
        EVIDENCE(finding, "The graphs of earlier passes still hold %s.", BYTES(earlier_bytes));
    /* A loss cannot save a tensor that was made in inference mode. */
    FIX(finding, replayed(CHANGE_INFERENCE_MODE, 0), "%s",
        account->evidence->work->optimizer ||
                rounds_have_trained(&account->evidence->work->rounds, 0)
            ? "Put this call of the model under `with torch.no_grad():`, and not one that trains."
            : "Run the model under `with torch.inference_mode():`.");
    FUTILE(finding, "model.eval(), which leaves autograd on.");
    return finding;
}
