/* Holds the loads against the files that were opened for them, and against the model's own. */
#include "analyzer/diagnose/forecast/loading.h"

#include <math.h>

#include "analyzer/diagnose/budget.h"
#include "analyzer/measure/stack_names.h"

enum {
    MAX_LAYERS = 256,
    LEAST_BUFFER_BYTES = 256 * MIB
};

const struct model_load *loading_current(const struct evidence *evidence)
{
    const struct work *work = evidence->work;
    return work && work->is_loading && work->loads.all.count
               ? &work->loads.all.items[work->loads.all.count - 1]
               : NULL;
}

uint64_t loading_extra_bytes(const struct evidence *evidence)
{
    uint64_t bytes = 0;
    FOR_EACH (holder, evidence->gpu->holders)
        bytes += label_is_extra_weights(holder->label) ? holder->bytes : 0;
    return bytes;
}

bool loading_is_extra(const struct evidence *evidence)
{
    return loading_current(evidence) && label_is_extra_weights(evidence->failure->label);
}

uint64_t loading_held_bytes(const struct evidence *evidence)
{
    return usage_weights(&evidence->gpu->usage) + loading_extra_bytes(evidence) +
           (evidence->work ? evidence->work->loads.unnamed_bytes : 0);
}

uint64_t loading_trained_bytes(const struct evidence *evidence)
{
    uint64_t bytes = loading_held_bytes(evidence);
    FOR_EACH (load, evidence->work->loads.all)
        bytes = less_by(bytes, load->original ? load->held_bytes : 0);
    return bytes;
}

size_t loading_model_count(const struct evidence *evidence)
{
    size_t count = 0;
    uint32_t last_class = 0;
    if (!evidence->work)
        return 1;
    FOR_EACH (load, evidence->work->loads.all) {
        if (!load->held_bytes && load != loading_current(evidence))
            continue;
        bool has_own_class = load->class_name && last_class && load->class_name != last_class;
        count += !count || (!loading_is_staging(load) &&
                            (load->files.bytes || load->follows_work || has_own_class));
        last_class = load->class_name ? load->class_name : last_class;
    }
    return count;
}

const struct model_load *loading_last_copy(const struct evidence *evidence)
{
    const struct model_load *copy = NULL;
    FOR_EACH (load, evidence->work->loads.all)
        if (load->original && (load->held_bytes || load == loading_current(evidence)) &&
            (!copy || loading_is_staging(copy) || !loading_is_staging(load)))
            copy = load;
    return copy;
}

bool loading_is_staging(const struct model_load *load)
{
    return load->original && !load->follows_work &&
           (load->is_read != load->original->is_read ||
            (!load->is_same_code && (!load->class_name || !load->original->class_name) &&
             !load->is_copied && (load->original->files.bytes || load->is_unnamed)));
}

uint64_t loading_reached_bytes(const struct evidence *evidence)
{
    bool is_alone = loading_model_count(evidence) == 1 && !loading_current(evidence)->original;
    uint64_t bytes =
        is_alone ? loading_held_bytes(evidence) : loading_current(evidence)->held_bytes;
    FOR_EACH (holder, evidence->gpu->holders)
        if (is_alone && holder->process != evidence->failure->process &&
            phase_is_weights(holder->label.phase))
            bytes = less_by(bytes, holder->bytes);
    return bytes + evidence_failed_bytes(evidence);
}

bool loading_is_read_again(const struct evidence *evidence)
{
    const struct model_load *load = loading_current(evidence);
    return load->files.bytes && !load->original && !loading_is_converting(evidence) &&
           load->held_bytes >= loading_final_bytes(evidence) &&
           model_loads_have_size(&evidence->work->loads, evidence_failed_bytes(evidence), true);
}

bool loading_is_converting(const struct evidence *evidence)
{
    return role_is_within(evidence_role(evidence, evidence->failure->stack), FRAME_CONVERSION);
}

/* A model that is moved to the GPU may be converted on the way. */
static double moved_width(const struct module_count *module)
{
    return module->gpu_elements ? (double)module->gpu_bytes / (double)module->gpu_elements
                                : (double)module->bytes / (double)larger(module->elements, 1);
}

/* The module that was counted, if it is the one that is being moved. */
static const struct module_count *moved_module(const struct evidence *evidence)
{
    static const struct module_count none;
    return loading_current(evidence) && stack_mentions(evidence->failure->process,
                                                       evidence->failure->stack, "_apply", SIZE_MAX)
               ? &evidence->work->module
               : &none;
}

/* Module.float() converts one that is there already. */
static bool is_widening(const struct evidence *evidence)
{
    return moved_module(evidence)->gpu_elements &&
           stack_mentions(evidence->failure->process, evidence->failure->stack, "float", SIZE_MAX);
}

static uint64_t unmoved_bytes(const struct evidence *evidence)
{
    const struct module_count *module = moved_module(evidence);
    double bytes =
        is_widening(evidence)
            ? 4 * (double)module->elements - (double)module->bytes
            : moved_width(module) * (double)less_by(module->elements, module->gpu_elements);
    return (uint64_t)fmax(fmin(bytes, (double)RECORD_MAX_BYTES), 0);
}

bool loading_is_made_wide(const struct evidence *evidence)
{
    return is_widening(evidence) || fabs(moved_width(moved_module(evidence)) - 4) < 0.1;
}

bool loading_is_wide(const struct evidence *evidence, const struct model_load *load)
{
    const struct model *model = evidence->model;
    load = load->original ? load->original : load;
    if (load->is_widened || load->files.sizes.count)
        return load->is_widened;
    if (model->is_quantized || model->element_bytes == 4 || text_matches("*.gguf", model->path))
        return false;
    if (launch_config_is_wide(launch_config_requested(evidence->setup, ROLE_DTYPE)))
        return true;
    /* Its checkpoint has been closed, or is yet to be opened. Few large ones are at 32 bits. */
    if (load == loading_current(evidence) &&
        (is_widening(evidence) ||
         evidence->work->module.flags & (VLMT_IS_UNFILLED | VLMT_IS_PRETRAINED)) &&
        loading_is_made_wide(evidence))
        return true;
    bool has_replicas = evidence->gpu_count > 1 && evidence->summary->replay->processes.count > 1;
    if (!model->weight_bytes || has_replicas || loading_model_count(evidence) > 1 ||
        loading_last_copy(evidence) || loading_is_converting(evidence))
        return false;
    uint64_t bytes = loading_current(evidence) ? evidence_failed_bytes(evidence) : 0;
    for (size_t i = 0; i < evidence->gpu_count; i++)
        bytes += usage_weights(&evidence->gpus[i].usage);
    double ratio = (double)bytes / (double)model->weight_bytes;
    return ratio >= 1.3 && ratio <= 2.1;
}

/* A replica has a whole model, and a GPU that has only a context takes no share of one. */
static uint64_t share_count(const struct evidence *evidence)
{
    uint64_t count = 1, ranks = budget_ranks(evidence, ROLE_TENSOR_PARALLEL) *
                                budget_ranks(evidence, ROLE_PIPELINE_PARALLEL);
    for (size_t i = 0; i < evidence->gpu_count; i++)
        count += &evidence->gpus[i] != evidence->gpu && usage_weights(&evidence->gpus[i].usage);
    return ranks ? ranks : count;
}

/* A draft model is about one layer between an embedding and a head. Adapters come layer by layer,
 * and those so far are taken for half. */
static uint64_t extra_to_come(const struct evidence *evidence)
{
    const struct model *model = evidence->model;
    uint64_t reached_bytes = loading_extra_bytes(evidence) + evidence_failed_bytes(evidence);
    if (evidence_phase(evidence) == PHASE_ADAPTERS)
        return reached_bytes;
    uint64_t layer_bytes = model->layers ? model->weight_bytes / model->layers : 0;
    return less_by((model->table_bytes + layer_bytes) /
                       larger(budget_ranks(evidence, ROLE_TENSOR_PARALLEL), 1),
                   reached_bytes);
}

uint64_t loading_final_bytes(const struct evidence *evidence)
{
    const struct model_load *load = loading_current(evidence);
    const struct model *model = evidence->model;
    if (!load)
        return 0;
    if (loading_is_extra(evidence))
        return loading_reached_bytes(evidence) + extra_to_come(evidence);
    if (load->original)
        return load->original->held_bytes;
    bool is_wide = loading_is_wide(evidence, load);
    uint64_t bytes = is_wide ? load->files.wide_bytes : load->files.bytes;
    keep_larger(&bytes, load->files.archive_bytes * (is_wide ? 2 : 1));
    if (loading_model_count(evidence) == 1)
        keep_larger(&bytes, model->weight_bytes * (is_wide ? 2 : 1));
    bool is_narrowed =
        launch_config_requested(evidence->setup, ROLE_QUANTIZATION) && !model->is_quantized;
    bytes = bytes ? bytes : load->counted_bytes;
    uint64_t rest_bytes = unmoved_bytes(evidence);
    if (!bytes && rest_bytes)
        return loading_reached_bytes(evidence) +
               less_by(rest_bytes, evidence_failed_bytes(evidence));
    return bytes / share_count(evidence) / (is_narrowed ? 2 : 1);
}

uint64_t loading_weights_to_come(const struct evidence *evidence)
{
    const struct model_load *load = loading_current(evidence);
    if (!load)
        return 0;
    /* An engine without tensors takes one buffer for as many layers as it was told to offload. */
    if (evidence->model->projector_bytes)
        return evidence_phase(evidence) == PHASE_VISION_WEIGHTS ? 0
                                                                : evidence->model->projector_bytes;
    return less_by(loading_final_bytes(evidence) * (loading_is_read_again(evidence) ? 2 : 1),
                   loading_reached_bytes(evidence));
}

uint64_t loading_layer_count(const struct evidence *evidence, enum phase phase)
{
    enum part part = phase == PHASE_VISION_ACTIVATIONS  ? PART_VISION
                     : phase == PHASE_AUDIO_ACTIVATIONS ? PART_AUDIO
                                                        : PART_LLM;
    uint64_t own = part == PART_LLM ? evidence->model->layers : 0, any = 0;
    FOR_EACH (load, evidence->work->loads.all) {
        if (load->held_bytes) {
            keep_larger(&own, load->files.layers[part]);
            keep_larger(&any, load->files.layers[PART_NONE]);
        }
    }
    uint64_t counted =
        phase == evidence_phase(evidence) ||
                (evidence_phase(evidence) == PHASE_KV_CACHE && !evidence->work->is_setting_aside)
            ? evidence->work->module.layers
            : 0;
    return smaller(own ? own : any ? any : counted, MAX_LAYERS);
}

/* A cache is one buffer, or one for each layer, or two: for its keys and for its values. */
uint64_t loading_cache_to_come(const struct evidence *evidence)
{
    uint64_t done = evidence->work->set_aside_count, bytes = evidence_failed_bytes(evidence);
    uint64_t layers = loading_layer_count(evidence, PHASE_LLM_ACTIVATIONS);
    /* An engine without tensors makes its buffers next, and then loads the vision model. */
    if (!evidence_has_tensors(evidence) && evidence->setup->engine && !evidence->fraction_flag)
        return evidence->model->projector_bytes + LEAST_BUFFER_BYTES;
    if (!layers || !evidence_has_tensors(evidence))
        return 0;
    if (!done)
        return stack_mentions(evidence->failure->process, evidence->failure->stack,
                              "<listcomp>|<dictcomp>|<genexpr>", 1)
                   ? (layers - 1) * bytes
                   : 0;
    uint64_t lines = larger(
        (evidence_held_cache_bytes(evidence) + done * bytes / 2) / larger(done * bytes, 1), 1);
    uint64_t whole = done >= layers || lines > 1 ? 2 * layers : layers;
    return less_by(whole * bytes, evidence_cache_bytes(evidence));
}
