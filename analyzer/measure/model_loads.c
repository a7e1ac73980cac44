/* A load begins after work, for another object, or where the program calls its loader again. */
#include "analyzer/measure/model_loads.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

enum {
    LARGE_BYTES = 2 * MIB,
    MAX_LOADS = 256,
    MAX_LOADER_LINES = 64,
    MAX_STORED_TENSORS = 1 << 16,
};

static void see_stored(const struct stored_tensor *tensor, void *listener)
{
    struct model_files *files = &((struct model_loads *)listener)->opened;
    uint64_t wide_bytes = tensor->float_bytes == 2 ? 2 * tensor->bytes : tensor->bytes;
    files->bytes += tensor->bytes;
    files->wide_bytes += wide_bytes;
    files->has_head |= text_matches("*lm_head*|output.weight", tensor->name);
    for (const char *dot = tensor->name; (dot = strchr(dot, '.')); dot++) {
        char *end;
        unsigned long number = strtoul(dot + 1, &end, 10);
        if (end > dot + 1 && *end == '.' && number < 1024) {
            files->layers[tensor->part] = (uint32_t)larger(files->layers[tensor->part], number + 1);
            files->layer_bytes += tensor->bytes;
            break;
        }
    }
    if (tensor->bytes >= LARGE_BYTES / 2 && files->sizes.count < MAX_STORED_TENSORS) {
        *LIST_ADD(files->sizes) = tensor->bytes;
        *LIST_ADD(files->wide_sizes) = wide_bytes;
    }
}

void model_loads_begin(struct model_loads *loads, struct replay_process *process,
                       struct stack_roles roles)
{
    *loads = (struct model_loads){.catalog = &process->original->ledger->catalog, .roles = roles};
    weight_matcher_listen(process->ledger->weight_matcher, see_stored, loads);
}

static enum frame_role role_of_class(const struct model_loads *loads, uint32_t class_name)
{
    const char *subjects[SUBJECT_COUNT] = {[SUBJECT_CLASS] =
                                               catalog_string(loads->catalog, class_name)};
    return verdict_value(rules_match(loads->catalog->rules, subjects), VERB_ROLE);
}

/* Whether the frame that loads is a constructor, and another constructor is building it in. */
static bool is_built_into_another(const struct catalog *catalog, uint32_t stack)
{
    bool is_built = false, has_outer = false;
    for (; stack; stack = catalog_stack(catalog, stack)->caller) {
        const struct frame *frame = catalog_frame(catalog, catalog_stack(catalog, stack)->frame);
        bool constructs = frame_is_constructor(catalog, catalog_stack(catalog, stack)->frame);
        if (verdict_value(frame->verdict, VERB_ROLE) == FRAME_LOADER)
            return false;

        if (verdict_value(frame->verdict, VERB_PHASE) == PHASE_WEIGHTS && frame->class_name) {
            is_built = constructs;
            has_outer = false;
        } else {
            has_outer |= constructs;
        }
    }
    return is_built && has_outer;
}

/* A module that is moved or made by itself is a part of a model, and none of its own. */
void model_loads_see_fact(struct model_loads *loads, const struct record *record)
{
    if (record->type == VLMT_MODULE) {
        loads->counted_bytes = record->module.bytes;
    } else if (record->type == VLMT_MODEL_FILE) {
        loads->opened.archive_bytes += smaller(record->model_file.bytes, RECORD_MAX_BYTES);
    } else if (role_of_class(loads, (uint32_t)record->load.class_name) == FRAME_PLAIN &&
               !role_is_within(stack_role(loads->roles, record->load.stack), FRAME_COPY) &&
               !is_built_into_another(loads->catalog, (uint32_t)record->load.stack)) {
        loads->announced_class = (uint32_t)record->load.class_name;
        loads->announced_model = (uint32_t)record->load.model;
    }
}

/* Whether two stacks part ways in the program's own code, outside any loader or constructor. */
static bool part_in_program(const struct catalog *catalog, uint32_t one, uint32_t other)
{
    struct parting parting = stacks_part(catalog, one, other);
    return parting.is_in_one_function && !parting.is_in_loader &&
           strcmp(catalog_string(catalog, parting.to->function), "__init__") != 0;
}

/* A loop over the shards of one checkpoint goes back to an earlier line. */
static bool is_next_call(const struct catalog *catalog, uint32_t before, uint32_t now)
{
    struct parting parting = stacks_part(catalog, before, now);
    return parting.is_in_one_function && !parting.is_in_loader &&
           parting.to->line > parting.from->line;
}

/* Of a class other than PyTorch's. */
static bool is_in_own_constructor(const struct catalog *catalog, uint32_t stack)
{
    for (; stack; stack = catalog_stack(catalog, stack)->caller) {
        uint32_t frame = catalog_stack(catalog, stack)->frame;
        if (frame_is_constructor(catalog, frame) &&
            !text_matches("*/torch/nn/*",
                          catalog_string(catalog, catalog_frame(catalog, frame)->file)))
            return true;
    }
    return false;
}

static bool begins_load(const struct model_loads *loads, const struct allocation *allocation)
{
    const struct model_load *load = &loads->all.items[loads->all.count - 1];
    const struct stack_role *role = stack_role(loads->roles, allocation->stack);
    if (role_is_within(role, FRAME_CONVERSION) || role->site ||
        label_is_extra_weights(allocation->label) ||
        (loads->announced_model && loads->announced_model == load->model &&
         !role_is_within(role, FRAME_LOADER)))
        return false;
    if (loads->has_worked || load->is_read != role_is_within(role, FRAME_CHECKPOINT) ||
        (role_is_within(role, FRAME_RESERVATION) && load->count > 1) ||
        (loads->announced_model && load->model && loads->announced_model != load->model) ||
        (load->is_unnamed && loads->opened.bytes && allocation->label.phase != PHASE_UNKNOWN))
        return true;
    /* The file of a line that no rule names may be seen only after its first few tensors. */
    bool is_same_loader = load->is_unnamed && stack_line(loads->catalog, load->stack) ==
                                                  stack_line(loads->catalog, allocation->stack);
    if (loads->opened.bytes && load->files.bytes &&
        is_next_call(loads->catalog, is_same_loader ? load->stack : loads->last_stack,
                     allocation->stack))
        return true;
    if (allocation->stack == loads->last_stack)
        return false;
    /* A Linear that is made by itself is a part of a model, however like the first it is. */
    bool is_part =
        role->innermost == FRAME_PROJECTION && !loads->opened.bytes &&
        frame_is_constructor(loads->catalog, stack_line(loads->catalog, allocation->stack));
    if (is_part && allocation->stack == load->stack &&
        !is_in_own_constructor(loads->catalog, allocation->stack))
        return false;
    /* With no file and no object to go by, a load that starts over is another. */
    bool starts_over = !load->files.bytes && !load->model && allocation->bytes == load->first_bytes;
    if (allocation->stack == load->stack)
        return (starts_over || (load->count >= 8 && !load->is_first_stack_shared)) &&
               !role_is_within(role, FRAME_LAYER);
    /* A program may load each tower by a call of its own. */
    enum phase phase = allocation->label.phase,
               last = catalog_label(loads->catalog, loads->last_stack).phase;
    bool is_next_tower =
        phase != last && phase != PHASE_UNKNOWN && last != PHASE_UNKNOWN && load->count < 8;
    return !is_next_tower && (load->model || !allocation->has_failed) &&
           part_in_program(loads->catalog, allocation->stack, loads->last_stack);
}

static struct model_load load_from(const struct model_loads *loads,
                                   const struct allocation *allocation)
{
    return (struct model_load){
        allocation->step->number,
        allocation->step->time_us,
        allocation->stack,
        .follows_work = loads->has_worked,
        .is_copied = role_is_within(stack_role(loads->roles, allocation->stack), FRAME_COPY),
        .is_read = role_is_within(stack_role(loads->roles, allocation->stack), FRAME_CHECKPOINT),
        .is_unnamed = allocation->label.phase == PHASE_UNKNOWN,
        .first_bytes = allocation->bytes};
}

static void add_files(struct model_files *files, const struct model_files *more)
{
    files->bytes += more->bytes;
    files->wide_bytes += more->wide_bytes;
    files->archive_bytes += more->archive_bytes;
    files->layer_bytes += more->layer_bytes;
    files->has_head |= more->has_head;
    for (int part = 0; part < PART_COUNT; part++)
        files->layers[part] = (uint32_t)larger(files->layers[part], more->layers[part]);
    for (size_t i = 0; i < more->sizes.count && files->sizes.count < MAX_STORED_TENSORS; i++) {
        *LIST_ADD(files->sizes) = more->sizes.items[i];
        *LIST_ADD(files->wide_sizes) = more->wide_sizes.items[i];
    }
}

static bool has_padded(size_list sizes, uint64_t bytes)
{
    FOR_EACH (size, sizes)
        if (bytes >= *size && bytes - *size <= LOAD_PADDING_BYTES)
            return true;
    return false;
}

/* A model may go to the GPU before its checkpoint is opened. */
static void give_late_files(struct model_loads *loads)
{
    struct model_load *load = &loads->all.items[loads->all.count - 1];
    if (load->model && !load->files.bytes && !loads->announced_model && !loads->has_worked &&
        (has_padded(loads->opened.sizes, load->first_bytes) ||
         has_padded(loads->opened.wide_sizes, load->first_bytes))) {
        add_files(&load->files, &loads->opened);
        loads->opened = (struct model_files){0};
    }
}

static void see_weights(struct model_loads *loads, const struct allocation *allocation,
                        struct model_load fresh)
{
    if (loads->all.count)
        give_late_files(loads);
    if (!loads->all.count || (loads->all.count < MAX_LOADS && begins_load(loads, allocation)))
        *LIST_ADD(loads->all) = fresh;
    struct model_load *load = &loads->all.items[loads->all.count - 1];
    if (loads->announced_model && !load->model) {
        load->model = loads->announced_model;
        load->class_name = loads->announced_class;
    }
    if (role_is_within(stack_role(loads->roles, allocation->stack), FRAME_RESERVATION)) {
        load->reserved_bytes += smaller(allocation->bytes, RECORD_MAX_BYTES);
        load->counted_bytes = allocation->has_failed ? loads->counted_bytes : 0;
    }
    loads->counted_bytes = 0;
    load->is_first_stack_shared |= load->count && allocation->stack == load->stack &&
                                   (load->count > 1 || loads->last_stack != load->stack);
    load->count++;
    if (loads->opened.bytes || loads->opened.archive_bytes)
        add_files(&load->files, &loads->opened);
    loads->opened = (struct model_files){0};
    loads->last_stack = load->last_stack = allocation->stack;
    loads->announced_model = 0;
    loads->has_worked = false;
}

bool model_loads_is_loader(const struct model_loads *loads, uint32_t stack)
{
    FOR_EACH (line, loads->loader_lines)
        if (*line == stack_line(loads->catalog, stack))
            return true;
    return false;
}

/* A line that no rule names loads weights if it makes, one after another, tensors with the sizes in
 * an open file: two such sizes, or one that is no round number. */
static bool shows_a_loader(struct model_loads *loads, const struct allocation *allocation)
{
    struct unnamed_run *run = &loads->run;
    const struct model_files *files = loads->opened.bytes || !loads->all.count
                                          ? &loads->opened
                                          : &loads->all.items[loads->all.count - 1].files;
    uint64_t bytes = allocation->bytes;
    uint32_t line = stack_line(loads->catalog, allocation->stack);
    if (!files->sizes.count || !line || (loads->has_worked && !loads->opened.bytes))
        return false;
    if (line != run->line)
        *run = (struct unnamed_run){line, .load = load_from(loads, allocation)};
    if (bytes < LARGE_BYTES)
        return false;
    if (!has_padded(files->sizes, bytes) && !has_padded(files->wide_sizes, bytes)) {
        run->line = 0;
        return false;
    }
    bool is_second = run->matched_bytes && run->matched_bytes != bytes;
    run->matched_bytes = bytes;
    return is_second || (bytes >= 32 * MIB && bytes >> __builtin_ctzll(bytes) > 15 &&
                         (allocation->has_failed || loads->opened.bytes));
}

/* A model makes tables and buffers between its weights. */
static bool is_made_with_weights(const struct catalog *catalog, uint32_t stack)
{
    while (stack &&
           verdict_value(catalog_stack(catalog, stack)->verdict, VERB_PHASE) != PHASE_WEIGHTS)
        stack = catalog_stack(catalog, stack)->caller;
    return stack;
}

bool model_loads_see(struct model_loads *loads, const struct allocation *allocation)
{
    struct label label = allocation->label;
    struct model_load fresh = load_from(loads, allocation);
    if (label.phase == PHASE_UNKNOWN && !model_loads_is_loader(loads, allocation->stack)) {
        if (loads->loader_lines.count == MAX_LOADER_LINES || !shows_a_loader(loads, allocation))
            return false;
        *LIST_ADD(loads->loader_lines) = loads->run.line;
        fresh = loads->run.load;
    } else if (label.phase != PHASE_UNKNOWN && !label_is_weights(label)) {
        /* A layer may make a cache of its own as it is built. */
        const struct stack_role *role = stack_role(loads->roles, allocation->stack);
        bool is_of_layer =
            role_is_within(role, FRAME_LAYER) || role_is_within(role, FRAME_ATTENTION);
        loads->run.line = 0;
        loads->has_worked |= (label.phase == PHASE_KV_CACHE && !is_of_layer) ||
                             (phase_is_activations(label.phase) && label.stage != STAGE_LOAD);
        return label.phase == PHASE_WORKSPACE && loads->all.count &&
               is_made_with_weights(loads->catalog, allocation->stack);
    }
    loads->run.line = 0;
    see_weights(loads, allocation, fresh);
    return true;
}

bool model_loads_hold(struct model_loads *loads, const struct holding *holding, bool is_request)
{
    if (!label_is_weights(holding->label) &&
        (holding->label.phase != PHASE_UNKNOWN || !model_loads_is_loader(loads, holding->stack)))
        return false;
    /* What a state restores has its true time, but a later step. */
    struct model_load *load = loads->all.items;
    FOR_EACH (later, loads->all)
        if (later->step <= holding->birth.step && later->time_us <= holding->birth.time_us)
            load = later;
    if (!load)
        *(load = LIST_ADD(loads->all)) = (struct model_load){.stack = holding->stack};
    load->is_unfinished |= is_request;
    load->held_bytes += is_request ? 0 : holding->bytes;
    loads->unnamed_bytes +=
        is_request || holding->label.phase != PHASE_UNKNOWN ? 0 : holding->bytes;
    if (holding->bytes >= LARGE_BYTES &&
        !role_is_within(stack_role(loads->roles, holding->stack), FRAME_RESERVATION))
        *LIST_ADD(load->sizes) = holding->bytes;
    return true;
}

void model_loads_end(struct model_loads *loads)
{
    if (loads->all.count)
        give_late_files(loads);
}

bool model_loads_have_size(const struct model_loads *loads, uint64_t bytes, bool is_exact)
{
    uint64_t slack_bytes = is_exact ? 512 : LOAD_PADDING_BYTES;
    FOR_EACH (load, loads->all) {
        size_list sizes = !is_exact || !load->files.sizes.count ? load->sizes
                          : load->is_widened                    ? load->files.wide_sizes
                                                                : load->files.sizes;
        FOR_EACH (size, sizes)
            if (bytes >= 2 * LARGE_BYTES &&
                larger(bytes, *size) - smaller(bytes, *size) <= slack_bytes)
                return true;
    }
    return false;
}
