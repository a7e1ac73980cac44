/* autograd-enabled: each layer's activations are kept, as for a backward pass. */
#include "analyzer/diagnose/cause.h"

void find_autograd_enabled(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t bytes = 0, all_bytes = 0, places = 0, layers = 0;
    FOR_EACH (holder, gpu->holders) {
        if (!phase_is_activations(holder->label.phase) && holder->label.phase != PHASE_UNKNOWN)
            continue;
        all_bytes += holder->bytes;
        if (holder->count >= 4 && holder_is_in_layer(holder) && !holder_is_piled_up(holder, gpu)) {
            bytes += holder->bytes;
            places++;
            keep_larger(&layers, holder->count);
        }
    }
    /* One place alone may be the layers' outputs, which a model can return on purpose. */
    bool has_tensors = evidence->failure && evidence->failure->process->ledger->counts.tensors;
    if (!evidence_is_full(evidence) || engine_has_trait(evidence->engine, TRAIT_NEVER_TRAINS) ||
        (places < 2 && (has_tensors || layers < 8)) || bytes < all_bytes / 4 * 3 ||
        bytes < evidence_shortfall_bytes(evidence) || percent_of_gpu(bytes, gpu) < 10)
        return;
    struct finding *finding =
        finding_add(diagnosis, "autograd-enabled",
                    "Activations climbed layer by layer and none was released, as autograd does.");
    EVIDENCE(
        finding,
        "%s (%u%% of the GPU) is held from %llu place%s in the layers, up to %llu tensors each.",
        BYTES(bytes), percent_of_gpu(bytes, gpu), (unsigned long long)places,
        places == 1 ? "" : "s", (unsigned long long)layers);
    FIX(finding, "Run the model under `with torch.inference_mode():`. If this is training, use "
                 "gradient checkpointing or a smaller batch.");
    FUTILE(finding, "model.eval(), which leaves autograd on.");
}
