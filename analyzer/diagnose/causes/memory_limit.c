/* memory-limit: the request was refused though the GPU had the memory free. */
#include "analyzer/diagnose/cause.h"

void find_memory_limit(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct failure *failure = evidence->failure;
    const struct gpu_snapshot *gpu = evidence->gpu;
    if (!failure || !failure->bytes || memory_is_on_host(failure->memory) ||
        !gpu->is_free_measured || evidence_is_full(evidence))
        return;
    const char *mps =
        replay_variable(evidence->summary->replay, "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT");
    struct finding *finding = finding_add(
        diagnosis, "memory-limit",
        failure->has_failed_call
            ? "A limit refused the request; the GPU was not full."
            : "PyTorch's own memory fraction refused the request; the GPU was not full.");
    EVIDENCE(finding, "%s%s was refused with %s free.", BYTES(failure->bytes),
             failure->memory == VLMT_ADDRESSES ? " of addresses, not memory," : "",
             BYTES(gpu->free_bytes));
    if (!failure->has_failed_call) {
        struct spike spike = evidence_spike(evidence, evidence_phase(evidence));
        uint64_t more_bytes = phase_is_activations(evidence_phase(evidence))
                                  ? spike.peak_bytes - spike.held_bytes
                                  : failure->bytes;
        double total_bytes = (double)gpu->total_bytes, held_bytes = (double)gpu->usage.held_bytes;
        double enough = (held_bytes + (double)more_bytes) * 1.1 / total_bytes + 0.01;
        EVIDENCE(finding, "No CUDA call failed. PyTorch stopped at %s, %.2f of the GPU.",
                 BYTES(gpu->usage.held_bytes), held_bytes / total_bytes);
        FIX(finding,
            "Raise torch.cuda.set_per_process_memory_fraction (or per_process_memory_fraction in "
            "PYTORCH_ALLOC_CONF) to about %.2f, an estimate; or drop it.",
            enough < 1 ? enough : 1);
    } else if (failure->memory == VLMT_ADDRESSES) {
        FIX(finding, "Lift the limit on address space (ulimit -v). On Jetson, use a build that "
                     "reserves less, such as ggml's GGML_CUDA_NO_VMM.");
    } else if (mps) {
        EVIDENCE(finding, "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT is %s.", mps);
        FIX(finding, "Raise CUDA_MPS_PINNED_DEVICE_MEM_LIMIT.");
    } else if (failure->memory == VLMT_POOLED) {
        FIX(finding, "Raise the maxSize that the memory pool was made with.");
    } else {
        FIX(finding,
            "Look for a limit on this process: MPS, a vGPU or sharing layer, or ulimit -v.");
    }
    FUTILE(finding, "freeing the GPU of other programs.");
}
