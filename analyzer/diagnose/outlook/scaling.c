/* Chooses the pass, and sorts its tensors. */
#include "analyzer/diagnose/outlook/scaling.h"

#include <math.h>

#include "analyzer/diagnose/forecast/what_if.h"

enum {
    LEAST_PASS_BYTES = 8 * MIB,
    MOST_GROWTH = 64,
    SLACK_BYTES = 40 * MIB,   /* the last segment of each of an allocator's pools */
    PROMPT_TOKENS = 128,      /* around an image */
    LEAST_PATCH_VALUES = 256, /* with fewer, a row is not the pixels of a patch */
    LEAST_MATRIX_ROWS = 128,
    ROUNDING_BYTES = 512,
    TILE_PIXELS = 512, /* a square up to this side is most likely the one size that a model takes */
    MOST_PROJECTIONS = 64,
    /* In one buffer for a whole encoder, what a patch takes beyond this is attention's. */
    LINEAR_PATCH_BYTES = 40 << 10,
};

/* Of a pass's peak. Whole segments are split for one tensor, and then suit no other. */
#define WHOLE_SEGMENTS_WASTE 0.2
#define PAGED_SEGMENTS_WASTE 0.06
#define SCRATCH_SHARE 0.5 /* of a compute buffer, that a pool of scratch memory grows by */

struct sorter {
    const struct round *round;
    struct stack_roles roles;
    const struct model *model;
    uint64_t rows, items;                   /* of the input: its rows are over all items */
    bool is_batched;                        /* one matrix has all the items, and not each its own */
    uint64_t projections[MOST_PROJECTIONS]; /* the sizes that plain layers made */
    size_t projection_count;
    uint64_t attention_bytes[PHASE_COUNT]; /* the largest of those within attention */
    uint64_t result_bytes[PHASE_COUNT];    /* the last of them, which is attention's result */
    uint64_t outside_bytes[PHASE_COUNT];   /* the largest tensor outside it */
};

static bool is_like_a_projection(const struct sorter *sorter, uint64_t bytes)
{
    for (size_t i = 0; i < sorter->projection_count; i++)
        if (bytes == sorter->projections[i] || 2 * bytes == sorter->projections[i] ||
            bytes == 2 * sorter->projections[i])
            return true;
    return false;
}

static void survey(struct sorter *sorter)
{
    const struct round *round = sorter->round;
    for (const struct use *use = round->uses; use < round->uses + round->count; use++) {
        const struct stack_role *role = stack_role(sorter->roles, use->stack);
        bool is_in_attention = role_is_within(role, FRAME_ATTENTION);
        if (!is_in_attention && !role->is_logits)
            keep_larger(&sorter->outside_bytes[use->label.phase], use->bytes);
        if (role->innermost != FRAME_PROJECTION || use->death == USE_IS_LIVE)
            continue;
        if (is_in_attention) {
            keep_larger(&sorter->attention_bytes[use->label.phase], use->bytes);
            sorter->result_bytes[use->label.phase] = use->bytes;
        }
        if (sorter->projection_count < MOST_PROJECTIONS &&
            !is_like_a_projection(sorter, use->bytes))
            sorter->projections[sorter->projection_count++] = use->bytes;
    }
}

static bool is_multiple_of_square(uint64_t bytes, uint64_t rows)
{
    return rows >= LEAST_MATRIX_ROWS && rows < UINT32_MAX && bytes >= rows * rows &&
           bytes % (rows * rows) < ROUNDING_BYTES;
}

static bool is_square_for(uint64_t bytes, uint64_t heads)
{
    for (uint64_t cell_bytes = 2 * heads; heads && cell_bytes <= 4 * heads; cell_bytes *= 2) {
        uint64_t cells = bytes / cell_bytes, rows = (uint64_t)sqrt((double)cells);
        if (rows >= LEAST_MATRIX_ROWS && bytes - rows * rows * cell_bytes < ROUNDING_BYTES)
            return true;
    }
    return false;
}

/* Attention makes nothing else of over twice its projections' size. A mask, and a matrix that is
 * still small, show only by their exact sizes. */
static bool is_matrix(const struct sorter *sorter, const struct use *use)
{
    const struct stack_role *role = stack_role(sorter->roles, use->stack);
    enum phase phase = use->label.phase;
    uint64_t result_bytes = sorter->result_bytes[phase];
    /* Over a query, a key and a value together, even padded; it may be like a projection by chance.
     */
    if (role->innermost == FRAME_ATTENTION && result_bytes && use->bytes > 3 * result_bytes + MIB)
        return true;
    if (role->innermost == FRAME_PROJECTION || is_like_a_projection(sorter, use->bytes))
        return false;
    if (is_multiple_of_square(use->bytes, sorter->rows) ||
        is_multiple_of_square(use->bytes, sorter->rows / sorter->items))
        return true;
    uint64_t usual_bytes = sorter->attention_bytes[phase] ? sorter->attention_bytes[phase]
                                                          : sorter->outside_bytes[phase];
    return role->innermost == FRAME_ATTENTION &&
           (use->bytes > 2 * usual_bytes + MIB ||
            is_square_for(use->bytes, phase == PHASE_VISION_ACTIVATIONS
                                          ? sorter->model->vision_heads
                                          : sorter->model->heads));
}

/* A library's workspace is made beside a layer's first result, and stays. */
static bool is_workspace(const struct sorter *sorter, const struct use *use)
{
    const struct round *round = sorter->round;
    enum phase phase = use->label.phase;
    if (!phase_is_activations(phase) && phase != PHASE_KV_CACHE && phase != PHASE_UNKNOWN)
        return true;
    return use->death == USE_IS_LIVE && use > round->uses && use[-1].stack == use->stack &&
           stack_role(sorter->roles, use->stack)->innermost == FRAME_PROJECTION;
}

/* A matrix is made the size that it would have if all the items were one. */
static need_list sort_tensors(struct sorter *sorter, bool grows_by_items)
{
    const struct round *round = sorter->round;
    need_list needs = {0};
    survey(sorter);
    for (const struct use *use = round->uses; use < round->uses + round->count; use++) {
        struct need *need = LIST_ADD(needs);
        *need = (struct need){is_workspace(sorter, use) ? 0 : use->bytes, use->death, use->stack,
                              use->label.phase, .kind = NEED_PLAIN};
        if (grows_by_items || !is_matrix(sorter, use))
            continue;
        double items = (double)sorter->items;
        double factor = is_multiple_of_square(use->bytes, sorter->rows) && !sorter->is_batched ? 1
                        : sorter->is_batched ? items
                                             : items * items;
        need->kind = NEED_MATRIX;
        need->bytes = (uint64_t)fmin((double)need->bytes * factor, (double)RECORD_MAX_BYTES);
    }
    return needs;
}

struct choice {
    const struct round *round;
    struct pass_input input;
    uint64_t patch_values; /* in a row of pixels, if the pass was given them as rows */
};

static struct choice read_round(const struct round *round, const struct catalog *catalog,
                                enum phase phase)
{
    struct choice choice = {round, .input = pass_input_of(round, catalog, phase)};
    for (size_t i = 0; phase != PHASE_LLM_ACTIVATIONS && i < round->argument_count; i++) {
        const struct argument *argument = &round->arguments[i];
        if (argument->rank != 2 || argument->sizes[1] < LEAST_PATCH_VALUES)
            continue;
        /* An encoder that is called by itself may give its pixels any name. */
        if (!i && !choice.input.kind && phase == PHASE_VISION_ACTIVATIONS &&
            !round->peak_phase_bytes[PHASE_LLM_ACTIVATIONS])
            choice.input = (struct pass_input){INPUT_IMAGE, .patches = argument->sizes[0]};
        if (argument->sizes[0] == choice.input.patches)
            choice.patch_values = argument->sizes[1];
    }
    for (size_t i = 0; phase == PHASE_LLM_ACTIVATIONS && i < round->argument_count; i++) {
        const struct argument *argument = &round->arguments[i];
        if (!choice.input.tokens && argument->rank == 3 &&
            text_matches("inputs_embeds", catalog_string(catalog, argument->name)))
            choice.input = (struct pass_input){INPUT_TEXT, argument->sizes[0],
                                               .tokens = argument->sizes[0] * argument->sizes[1]};
    }
    return choice;
}

/* The highest pass of a phase whose input has a known size. */
static struct choice choose(const struct rest *rest, enum phase phase)
{
    const struct rounds *rounds = &rest->work.rounds;
    const struct catalog *catalog = &rest->gpu->last_allocation.process->ledger->catalog;
    struct choice best = {0};
    for (size_t i = 0; i <= rounds->highest.count; i++) {
        bool is_last = i == rounds->highest.count;
        const struct round *round = is_last ? &rounds->now : &rounds->highest.items[i];
        if ((is_last && rest->is_mid_pass) || round->is_spoilt || round->has_backward ||
            !(round->peak_phase_bytes[phase] || round->peak_phase_bytes[PHASE_ACTIVATIONS]) ||
            (best.round && round->peak_bytes <= best.round->peak_bytes))
            continue;
        struct choice choice = read_round(round, catalog, phase);
        bool is_image = choice.input.kind == INPUT_IMAGE;
        if (is_image ? choice.input.patches || choice.input.width
                     : choice.input.kind == INPUT_TEXT && choice.input.tokens)
            best = choice;
    }
    return best;
}

static struct scaled_pass scale(const struct rest *rest, const struct model *model,
                                const struct choice *choice, enum scaling_unit unit)
{
    const struct pass_input *input = &choice->input;
    struct sorter sorter = {choice->round,
                            rest->work.rounds.roles,
                            model,
                            input->patches + input->tokens,
                            larger(input->items, 1),
                            .is_batched = !input->patches};
    double pixels = (double)input->width * (double)input->height * (double)sorter.items;
    return (struct scaled_pass){sort_tensors(&sorter, unit == SCALES_BY_IMAGES),
                                unit == SCALES_BY_IMAGES   ? (double)sorter.items
                                : unit == SCALES_BY_PIXELS ? pixels
                                                           : (double)sorter.rows};
}

/* A patch has three colours, of one frame or two. */
static uint64_t pixels_among(uint64_t values)
{
    for (uint64_t channels = 3; channels <= 6; channels += 3) {
        uint64_t pixels = values / channels, side = (uint64_t)sqrt((double)pixels);
        if (side * side * channels == values)
            return pixels;
    }
    return 0;
}

static bool has_run(const struct rest *rest, enum phase phase)
{
    return rest->gpu->peak_phase_bytes[phase] >= MIB;
}

/* Returns false if a language model follows the encoder, and its need is unknown. */
static bool add_prefill(struct scaling *scaling, const struct rest *rest,
                        const struct launch_config *setup, const struct model *model)
{
    struct choice text = choose(rest, PHASE_LLM_ACTIVATIONS);
    if (!text.round)
        return !has_run(rest, PHASE_LLM_ACTIVATIONS);
    scaling->prefill = scale(rest, model, &text, SCALES_BY_TOKENS);
    /* A trial run ends in the logits of as many requests as the engine takes. */
    FOR_EACH (need, scaling->prefill.needs)
        if (text.round->is_start_up && stack_role(rest->work.rounds.roles, need->stack)->is_logits)
            need->bytes = 0;
    scaling->most_prefill_tokens = launch_config_number(setup, ROLE_BATCH_TOKENS);
    return scaling->unit == SCALES_BY_PATCHES;
}

/* An engine without tensors has one buffer for its encoder, which it first makes for an image of a
 * known size. */
static void learn_from_warm_up(struct scaling *scaling, const struct rest *rest,
                               const struct launch_config *setup, const struct model *model)
{
    double tokens = setup->engine ? (double)setup->engine->warm_up_image_tokens : 0;
    double limit = launch_config_number(setup, ROLE_IMAGE_TOKENS);
    uint64_t bytes = rest->gpu->warm_up_vision_bytes;
    if (tokens < 1 || (limit >= 1 && limit < tokens) || model->patches_a_token < 2)
        return;
    double patches = tokens * (double)model->patches_a_token;
    uint64_t linear_bytes = smaller(bytes, (uint64_t)patches * LINEAR_PATCH_BYTES);
    scaling->unit = SCALES_BY_PATCHES;
    scaling->pass.size = patches;
    *LIST_ADD(scaling->pass.needs) = (struct need){
        (uint64_t)((double)linear_bytes * (1 + SCRATCH_SHARE)), USE_IS_LIVE, .kind = NEED_PLAIN};
    *LIST_ADD(scaling->pass.needs) =
        (struct need){bytes - linear_bytes, USE_IS_LIVE, .kind = NEED_MATRIX};
    scaling->held_bytes = rest->usage.phase_bytes[PHASE_VISION_ACTIVATIONS];
    scaling->waste = PAGED_SEGMENTS_WASTE;
}

static void learn_from_image(struct scaling *scaling, const struct rest *rest,
                             const struct launch_config *setup, const struct model *model,
                             const struct choice *image)
{
    const struct pass_input *input = &image->input;
    bool is_one_size =
        setup->engine || (input->width == input->height && input->width <= TILE_PIXELS);
    scaling->unit = input->patches ? SCALES_BY_PATCHES
                    : is_one_size  ? SCALES_BY_IMAGES
                                   : SCALES_BY_PIXELS;
    scaling->pass = scale(rest, model, image, scaling->unit);
    scaling->item_width = input->width;
    scaling->item_height = input->height;
    if (!scaling->patch_pixels)
        scaling->patch_pixels = pixels_among(image->patch_values);
    scaling->input_bytes = 4 * (input->patches ? (double)image->patch_values
                                : is_one_size  ? 3 * (double)input->width * (double)input->height
                                               : 3);
    if (!image->round->peak_phase_bytes[PHASE_LLM_ACTIVATIONS] &&
        !add_prefill(scaling, rest, setup, model))
        scaling->unit = SCALES_NOT;
}

struct scaling scaling_learn(const struct rest *rest, const struct launch_config *setup,
                             const struct model *model)
{
    const struct ledger_counts *counts = &rest->gpu->last_allocation.process->ledger->counts;
    uint64_t side = observed_count(&setup->observed, FACT_PATCH_SIDE),
             merge = observed_count(&setup->observed, FACT_MERGE_SIDE);
    struct scaling scaling = {
        .patch_pixels = side ? side * side : model->patch_pixels,
        .patches_a_token = larger(merge ? merge * merge : model->patches_a_token, 1),
        .waste = counts->paged_segments ? PAGED_SEGMENTS_WASTE : WHOLE_SEGMENTS_WASTE};
    struct choice image = choose(rest, PHASE_VISION_ACTIVATIONS),
                  text = choose(rest, PHASE_LLM_ACTIVATIONS);
    if (!counts->tensors) {
        learn_from_warm_up(&scaling, rest, setup, model);
    } else if (rounds_have_trained(&rest->work.rounds, 0) || rest->work.rounds.now.has_backward) {
        return scaling; /* a step of training is more than one pass */
    } else if (image.round) {
        learn_from_image(&scaling, rest, setup, model, &image);
    } else if (text.round && !has_run(rest, PHASE_VISION_ACTIVATIONS) &&
               !rest->work.has_set_aside) { /* an engine with a cache bounds its own prompts */
        scaling.unit = SCALES_BY_TOKENS;
        scaling.pass = scale(rest, model, &text, SCALES_BY_TOKENS);
    }
    if (what_if(scaling.pass.needs, &(struct edit){0}).bytes < LEAST_PASS_BYTES)
        scaling.unit = SCALES_NOT;
    scaling.most_size = MOST_GROWTH * scaling.pass.size;
    return scaling;
}

static double peak_bytes(const struct scaled_pass *pass, double size)
{
    return (double)what_if(pass->needs, &(struct edit){.item_cut = 1 - size / pass->size}).bytes;
}

static double bytes_for(const struct scaling *scaling, double size)
{
    double bytes = peak_bytes(&scaling->pass, size);
    if (scaling->prefill.size > 0) {
        double result_bytes = 0, tokens = size / (double)scaling->patches_a_token + PROMPT_TOKENS;
        FOR_EACH (need, scaling->pass.needs)
            if (need->death >= scaling->pass.needs.count)
                result_bytes += (double)need->bytes * size / scaling->pass.size;
        if (scaling->most_prefill_tokens > 0)
            tokens = fmin(tokens, scaling->most_prefill_tokens);
        bytes = fmax(bytes, result_bytes + peak_bytes(&scaling->prefill, tokens));
    }
    return (bytes + scaling->input_bytes * size) * (1 + scaling->waste) + SLACK_BYTES;
}

double scaling_largest(const struct scaling *scaling, uint64_t bytes)
{
    double low = 0, high = scaling->most_size, room_bytes = (double)(bytes + scaling->held_bytes);
    if (!scaling->unit)
        return 0;
    if (bytes_for(scaling, high) <= room_bytes)
        return high;
    for (int step = 0; step < 20; step++) {
        double middle = (low + high) / 2;
        *(bytes_for(scaling, middle) <= room_bytes ? &low : &high) = middle;
    }
    return floor(low);
}
