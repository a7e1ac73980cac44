/* Holds the room against the engine's caps, on memory and on inputs. */
#include "analyzer/diagnose/outlook/headroom.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/engines/spell.h"

enum {
    LEAST_SIDE = 112,
    LEAST_TOKENS = 16,
    PROMPT_TOKENS = 128, /* around an image */
    PIXEL_STEP = 32,     /* of a side, where the model has no patches */
};

struct engine_cap engine_cap_of(const struct launch_config *setup, const struct replay *replay)
{
    static const char key[] = "per_process_memory_fraction:";
    const char *options = replay_variable(replay, "PYTORCH_CUDA_ALLOC_CONF");
    options = options ? options : replay_variable(replay, "PYTORCH_ALLOC_CONF");
    const char *given = options ? strstr(options, key) : NULL;
    double fraction = given ? strtod(given + strlen(key), NULL) : 0;
    return (struct engine_cap){
        launch_config_has_growing_cache(setup) ? setup->engine->reserve_mib * MIB : 0,
        fraction > 0 && fraction < 1 ? fraction : 0};
}

uint64_t headroom_bytes(struct room room, struct engine_cap cap, uint64_t total_bytes)
{
    uint64_t bytes = less_by(room.spare_bytes, cap.kept_back_bytes);
    uint64_t limit_bytes = (uint64_t)(cap.fraction * (double)total_bytes);
    return limit_bytes ? smaller(bytes, less_by(limit_bytes, room.taken_bytes)) : bytes;
}

/* To two figures. */
static double rounded_down(double count)
{
    double step = count >= 1 ? pow(10, floor(log10(count)) - 1) : 1;
    return floor(count / step) * step;
}

static double context_tokens(const struct launch_config *setup, const struct model *model)
{
    double tokens = launch_config_number(setup, ROLE_CONTEXT_TOKENS);
    return tokens > 0 ? tokens : (double)model->max_tokens;
}

/* Of the largest image that the settings let through, or 0 if no limit is known. */
static double admitted_pixels(const struct scaling *scaling, const struct launch_config *setup,
                              const struct model *model)
{
    double token_pixels = (double)(scaling->patch_pixels * scaling->patches_a_token);
    double tokens = launch_config_number(setup, ROLE_IMAGE_TOKENS);
    const double limits[] = {
        (double)observed_count(&setup->observed, FACT_IMAGE_PIXELS),
        launch_config_number(setup, ROLE_MAX_PIXELS),
        token_pixels * (tokens > 0      ? tokens
                        : setup->engine ? (double)setup->engine->most_image_tokens
                                        : 0),
        /* A script may give its processor any other limit than the file's. */
        setup->takes_flags ? (double)model->max_pixels : 0,
    };
    double pixels = 0, context = token_pixels * (context_tokens(setup, model) - PROMPT_TOKENS);
    for (size_t i = 0; i < COUNT(limits) && pixels <= 0; i++)
        pixels = limits[i];
    return context > 0 && (pixels <= 0 || context < pixels) ? context : pixels;
}

static struct fix spell_cap(const struct launch_config *setup, const struct pass_input *largest)
{
    struct spelling spelling = {0};
    const char *pixels = format("%.0f", rounded_down((double)(largest->width * largest->height)));
    const char *tokens = format("%llu", (unsigned long long)largest->tokens);
    if (!engine_spell(setup, (struct wanted_change){ROLE_MAX_PIXELS, pixels}, &spelling))
        engine_spell(setup, (struct wanted_change){ROLE_IMAGE_TOKENS, tokens}, &spelling);
    return (struct fix){spelling.text, .args = spelling.args, .env = spelling.env};
}

static void name_image(struct headroom *found, double size, const struct scaling *scaling,
                       const struct launch_config *setup, const struct model *model)
{
    bool has_patches = scaling->unit == SCALES_BY_PATCHES;
    double pixels = has_patches ? size * (double)scaling->patch_pixels : size;
    double admitted = has_patches ? admitted_pixels(scaling, setup, model) : 0;
    if (admitted > 0 && admitted <= pixels) {
        pixels = admitted;
        found->limit = LIMITED_BY_ENGINE;
    }
    uint64_t token_pixels = has_patches ? scaling->patch_pixels * scaling->patches_a_token : 0;
    uint64_t step = token_pixels ? (uint64_t)sqrt((double)token_pixels) : PIXEL_STEP;
    uint64_t side = (uint64_t)sqrt(pixels) / step * step;
    if (side < LEAST_SIDE)
        return;
    found->largest = (struct pass_input){INPUT_IMAGE, 1, .width = side, .height = side};
    if (!token_pixels)
        return;
    found->largest.patches = side * side / scaling->patch_pixels;
    found->largest.tokens = side * side / token_pixels;
    if (found->limit == LIMITED_BY_MEMORY && admitted > 0) {
        found->admitted_pixels = (uint64_t)admitted;
        found->cap = spell_cap(setup, &found->largest);
    }
    if (scaling->patches_a_token == 1) /* nothing says how many are merged */
        found->largest.tokens = 0;
}

static struct headroom find_largest(uint64_t bytes, const struct scaling *scaling,
                                    const struct launch_config *setup, const struct model *model)
{
    double size = scaling_largest(scaling, bytes), context = context_tokens(setup, model);
    struct headroom found = {.limit = size > 0 && size >= scaling->most_size ? LIMITED_BY_EVIDENCE
                                                                             : LIMITED_BY_MEMORY};
    if (scaling->unit == SCALES_BY_TOKENS && size >= LEAST_TOKENS) {
        bool is_capped = context > 0 && context <= size;
        found.limit = is_capped ? LIMITED_BY_ENGINE : found.limit;
        found.largest = (struct pass_input){
            INPUT_TEXT, 1, .tokens = (uint64_t)(is_capped ? context : rounded_down(size))};
    } else if (scaling->unit == SCALES_BY_IMAGES && size >= 1) {
        found.largest =
            (struct pass_input){INPUT_IMAGE, (uint64_t)size, .width = scaling->item_width,
                                .height = scaling->item_height};
    } else if (scaling->unit == SCALES_BY_PIXELS || scaling->unit == SCALES_BY_PATCHES) {
        name_image(&found, size, scaling, setup, model);
    }
    return found;
}

static double extent_of(const struct pass_input *input)
{
    return input->width ? (double)input->width * (double)input->height * (double)input->items
                        : (double)input->tokens;
}

void headroom_add(struct headroom *headroom, const struct replay_gpu *gpu, uint64_t bytes,
                  uint64_t least_bytes, const struct scaling *scaling,
                  const struct launch_config *setup, const struct model *model)
{
    struct headroom before = *headroom, found = find_largest(bytes, scaling, setup, model);
    if (scaling->unit &&
        (!before.has_scaling || extent_of(&found.largest) < extent_of(&before.largest)))
        *headroom = found;
    headroom->has_scaling = before.has_scaling || scaling->unit;
    bool is_least = !before.gpu || bytes < before.bytes;
    headroom->gpu = is_least ? gpu : before.gpu;
    headroom->bytes = is_least ? bytes : before.bytes;
    headroom->least_bytes =
        smaller(smaller(least_bytes, bytes), before.gpu ? before.least_bytes : UINT64_MAX);
}

static const char *megapixels(double pixels)
{
    double count = rounded_down(pixels) / 1e6;
    return format("%g megapixel%s", count, count == 1 ? "" : "s");
}

const char *headroom_enough_for(const struct headroom *headroom)
{
    const struct pass_input *largest = &headroom->largest;
    const char *about = headroom->limit == LIMITED_BY_EVIDENCE ? "at least " : "about ";
    const char *capped = headroom->limit == LIMITED_BY_ENGINE ? ", the most that it admits" : "";
    if (largest->kind == INPUT_TEXT)
        return format(", enough for a prompt of %s%llu tokens%s", *capped ? "" : about,
                      (unsigned long long)largest->tokens, capped);
    if (largest->items > 1)
        return format(", enough for a batch of %s%llu images", about,
                      (unsigned long long)largest->items);
    return largest->kind ? format(", enough for one image of %s%s%s", about,
                                  megapixels(extent_of(largest)), capped)
                         : "";
}

const char *headroom_warning(const struct headroom *headroom)
{
    if (!headroom->admitted_pixels)
        return NULL;
    return format("Its settings admit images of %s, which may not fit.%s",
                  megapixels((double)headroom->admitted_pixels),
                  headroom->cap.text ? format(" %s would scale them down.", headroom->cap.text)
                                     : "");
}
