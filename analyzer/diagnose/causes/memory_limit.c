/* memory-limit: the allocation was refused though the GPU had the memory free. */
#include <math.h>

#include "analyzer/diagnose/causes/cause.h"

/* Only an earlier pass shows all that the work will need. Without one, the limit must go. */
static void offer_higher_fraction(struct finding *finding, const struct account *account)
{
    const struct gpu_snapshot *gpu = account->evidence->gpu;
    double total_bytes = (double)gpu->total_bytes,
           held_bytes = (double)larger(gpu->usage.held_bytes, MIB);
    double enough =
        ceil(100 * 1.1 * (held_bytes + (double)offer_wanted_bytes(account)) / total_bytes) / 100;
    bool is_known = account->forecast.source == FORECAST_BY_PASS && enough < 1;
    double factor = ceil(100 * (is_known ? enough : 1) * total_bytes / held_bytes) / 100;
    const char *setting = "torch.cuda.set_per_process_memory_fraction (or "
                          "per_process_memory_fraction in PYTORCH_ALLOC_CONF)";
    if (is_known)
        FIX(*finding, replayed(CHANGE_RAISE_LIMIT, factor), "Raise %s to %.2f, or drop it.",
            setting, enough);
    else
        FIX(*finding, estimated(CHANGE_RAISE_LIMIT, factor), "Drop %s%s.", setting,
            enough < 1 ? format(". The work so far needs about %.2f", enough) : "");
}

struct finding find_memory_limit(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct failure *failure = evidence->failure;
    const struct gpu_snapshot *gpu = evidence->gpu;
    const char *mps =
        replay_variable(evidence->summary->replay, "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT");
    struct change raise = estimated(CHANGE_RAISE_LIMIT, 0);
    struct finding finding = {
        "memory-limit",
        failure->has_failed_call
            ? "A limit refused the allocation. The GPU was not full."
            : "PyTorch's own memory fraction refused the allocation. The GPU was not full.",
        NULL,
        STANDING_CHANGED,
        gpu->free_bytes,
        .knock_on_bytes = account->deficit.likely_bytes};
    EVIDENCE(finding, "%s%s was refused with %s free.", BYTES(failure->bytes),
             failure->memory == VLMT_ADDRESSES ? " of addresses, not memory," : "",
             BYTES(gpu->free_bytes));
    if (!failure->has_failed_call) {
        EVIDENCE(finding, "No CUDA call failed. PyTorch stopped at %s, %.2f of the GPU.",
                 BYTES(gpu->usage.held_bytes),
                 (double)gpu->usage.held_bytes / (double)gpu->total_bytes);
        offer_higher_fraction(&finding, account);
    } else if (failure->memory == VLMT_ADDRESSES) {
        FIX(finding, raise,
            "Lift the limit on address space (ulimit -v). On Jetson, use a build of the engine "
            "that does "
            "without CUDA's virtual memory.");
    } else if (mps) {
        EVIDENCE(finding, "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT is %s.", mps);
        FIX(finding, raise, "Raise CUDA_MPS_PINNED_DEVICE_MEM_LIMIT.");
    } else if (failure->memory == VLMT_POOLED) {
        FIX(finding, raise, "Raise the maxSize that the memory pool was made with.");
    } else {
        FIX(finding, raise,
            "Look for a limit on this process: MPS, a vGPU or sharing layer, or ulimit -v.");
    }
    FUTILE(finding, "freeing the GPU of other programs.");
    return finding;
}
