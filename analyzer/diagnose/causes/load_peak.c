/* load-peak: loading needs far more than the weights that it ends with. */
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/forecast/loading.h"

struct finding find_load_peak(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct model_load *load = loading_current(evidence);
    if (!load || loading_is_extra(evidence) || account->rows[ROW_CACHE] ||
        (load->original && !loading_is_staging(load)))
        return NO_FINDING;
    uint64_t reached_bytes =
        loading_reached_bytes(evidence) + (load->original ? load->original->held_bytes : 0);
    uint64_t final_bytes = loading_final_bytes(evidence);
    bool is_converting = loading_is_converting(evidence);
    if (final_bytes ? !load->original && reached_bytes <= final_bytes + final_bytes / 8 &&
                          !loading_is_read_again(evidence)
                    : !is_converting)
        return NO_FINDING;
    uint64_t peak_bytes = reached_bytes + loading_weights_to_come(evidence);
    struct finding finding = {
        "load-peak",
        is_converting ? "Loading needs more than the finished model: the weights are held at full "
                        "width before they are converted."
                      : "Loading needs more than the finished model: two copies of the weights are "
                        "held together.",
        "the extra copy",
        STANDING_WASTE,
        final_bytes ? peak_bytes - final_bytes
                    : larger(reached_bytes / 3, evidence_failed_bytes(evidence)),
        .knock_on_bytes = account->rows[ROW_STRANDED]};
    EVIDENCE(finding, "The weights had reached %s, in %s.", BYTES(reached_bytes),
             stack_inner_title(evidence->failure->process, evidence->failure->stack));
    if (final_bytes)
        EVIDENCE(finding, "Once loaded they would take about %s.", BYTES(final_bytes));
    struct change change = {CHANGE_LOAD_ON_CPU, 0, .is_replayed = final_bytes != 0};
    if (is_converting)
        FIX(finding, change,
            "Use a checkpoint that is already in its final form, such as a pre-quantised one.");
    else if (evidence_is_shared(evidence))
        FIX(finding, estimated(CHANGE_OTHER, 0),
            "Map the checkpoint (safetensors, or mmap=True), and copy one tensor at a time.");
    else
        FIX(finding, change,
            "Read and convert the checkpoint on the CPU (map_location=\"cpu\"), and move only the "
            "finished model.");
    if (evidence->fraction_flag)
        FUTILE(finding, "%s, which applies only after loading.", evidence->fraction_flag);
    return finding;
}
