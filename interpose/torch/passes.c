/* A pass begins with the first tensor under a model's forward, or when that tensor's stack comes
 * round again with the same modules in it. Layers share stacks, but are different objects. */
#include "interpose/torch/passes.h"

#include "common/base/hash.h"
#include "common/base/text.h"
#include "interpose/base/os.h"
#include "interpose/facts/safetensors_header.h"
#include "interpose/journal/journal.h"
#include "interpose/stacks/intern.h"
#include "interpose/stacks/python/python.h"
#include "interpose/stacks/python/tensor_shape.h"
#include "interpose/stacks/python/variables.h"
#include "interpose/torch/census.h"
#include "interpose/torch/training.h"

enum {
    MAX_ARGUMENTS = 4, /* of one frame, besides those that describe images */
    FAILURE_COST_US = 100 * MILLISECOND_US,
    FAILURE_BURST_US = 5 * SECOND_US,
};

static void record_arguments(const struct python_frame *frame, uint32_t owner)
{
    struct variable argument;
    struct tensor_shape shape;
    for (int index = 1, count = 0;
         variables_argument(python_interpreter(), frame, index, &argument); index++) {
        if (!argument.object ||
            (count >= MAX_ARGUMENTS && !text_matches("pixel_values*|*grid_thw", argument.name)) ||
            !tensor_shape_read(argument.object, &shape))
            continue;
        struct record record = {
            VLMT_ARGUMENT, .argument = {intern_string(argument.name), owner,
                                        .flags = shape.requires_grad ? VLMT_REQUIRES_GRAD : 0}};
        memcpy(record.argument.sizes, shape.sizes, sizeof shape.sizes);
        journal_append(&record);
        count++;
    }
}

struct entry {
    const struct python_frame *frame;
    const char *class_name;
    const void *owner;
    uint32_t model;   /* tells its object from others that are alive */
    uint32_t modules; /* likewise, for all the objects from there inward */
};

static struct entry entry_at(unsigned depth)
{
    struct entry entry = {.frame = python_top_frame()};
    for (; entry.frame; entry.frame = python_caller(entry.frame)) {
        const void *owner = entry.owner =
            variables_owner(python_interpreter(), entry.frame, &entry.class_name);
        entry.model = owner ? 1 + (uint32_t)(hash_mix(0, (uintptr_t)owner) >> 44) : 0;
        entry.modules = (uint32_t)hash_mix(entry.modules, (uintptr_t)owner);
        if (!depth--)
            break;
    }
    return entry;
}

static void see_load(uint32_t stack, struct stack_entry where)
{
    struct entry entry = entry_at(where.depth);
    uint32_t load = where.site ^ entry.model;
    if (entry.frame && entry.model && load != thread.load) {
        safetensors_header_glance(GLANCE_AT_LOAD);
        JOURNAL(VLMT_LOAD, load, stack, entry.model, intern_string(entry.class_name));
    }
    thread.load = load;
}

void passes_see(uint32_t stack, enum autograd autograd)
{
    struct stack_entry where = stacks_entry(stack);
    if (passes_go_on((struct known_stack){stack, where.is_load ? 0 : where.site, where.path})) {
        if (where.is_load && where.site)
            see_load(stack, where);
        return;
    }
    struct entry entry = entry_at(where.depth);
    if (!entry.frame)
        return;
    if (where.site == thread.pass_site &&
        (entry.modules != thread.pass_modules || thread.first_tensors)) {
        /* A later layer, or one more tensor of the first operation. */
        thread.first_tensors = entry.modules == thread.pass_modules ? thread.first_tensors + 1 : 0;
        return;
    }
    thread.first_tensors = 1;
    thread.pass_site = where.site;
    thread.pass_path = where.path;
    thread.pass_modules = entry.modules;
    thread.load = 0;
    JOURNAL(VLMT_PASS, pass, stack, entry.model);
    record_arguments(entry.frame, 0);
    if (autograd == AUTOGRAD_ON && entry.owner)
        training_see_pass(entry.owner);
}

/* A loader may take room for a whole model before it opens a file. */
static const void *loaded_model(void)
{
    struct variable first;
    for (const struct python_frame *frame = python_top_frame(); frame; frame = python_caller(frame))
        if (variables_argument(python_interpreter(), frame, 0, &first) &&
            !strcmp(first.name, "model"))
            return first.object;
    return NULL;
}

void passes_describe_failure(uint32_t stack, enum autograd autograd)
{
    static _Atomic uint64_t shared_debt_us;
    uint64_t debt_us = shared_debt_us;
    const struct python_frame *top = python_top_frame();
    thread.pass_site = 0; /* whatever comes next is another pass */
    if (!os_rate_allows(&debt_us, os_monotonic_us(), FAILURE_COST_US, FAILURE_BURST_US))
        return;
    shared_debt_us = debt_us;

    int count = 0;
    const void *outermost = NULL; /* of the modules that are at work, or are being moved */
    struct census_parts parts = {0};
    for (const struct python_frame *frame = top; frame; frame = python_caller(frame)) {
        const char *class_name;
        bool is_forward = python_is_named(frame, "forward");
        const void *owner = is_forward || python_is_named(frame, "_apply")
                                ? variables_owner(python_interpreter(), frame, &class_name)
                                : NULL;
        if (owner && is_forward && count++ < CENSUS_MAX_PARTS) {
            record_arguments(frame, intern_string(class_name));
            if (strcmp(class_name, "Sequential") != 0)
                parts.types[parts.count++] = POINTER(owner, OBJECT_TYPE);
        }
        outermost = owner ? owner : outermost;
    }
    if (!outermost && stacks_entry(stack).is_load)
        outermost = loaded_model();
    if (outermost)
        census_record_module(python_interpreter(), (uintptr_t)outermost, &parts);
    if (autograd != AUTOGRAD_OFF || !stacks_entry(stack).site)
        training_describe_failure(outermost);
}
