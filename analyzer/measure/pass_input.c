/* Knows an input by its argument's name and by its shape, with the batch first. */
#include "analyzer/measure/pass_input.h"

#include "common/base/text.h"

#define INPUT_NAME(enumerator, name) name,
const char *const input_kind_names[] = {INPUT_KINDS(INPUT_NAME)};

static bool is_channels(uint64_t size)
{
    return size == 1 || size == 3;
}

static struct pass_input read_pictures(const struct argument *argument, const char *name)
{
    const uint64_t *sizes = argument->sizes;
    bool is_video = text_matches("*video*|*frames*|clip|clips", name);
    bool is_named = is_video || text_matches("*pixel*|*image*|*img*|*photo*|*picture*", name);
    if (argument->rank == 2 && is_named && sizes[1] >= 256)
        return (struct pass_input){is_video ? INPUT_VIDEO : INPUT_IMAGE, .patches = sizes[0]};
    if (argument->rank == 4 && (sizes[1] == 3 || (is_named && is_channels(sizes[1]))))
        return (struct pass_input){INPUT_IMAGE, sizes[0], .height = sizes[2], .width = sizes[3]};
    if (argument->rank != 5 || (!is_channels(sizes[1]) && !is_channels(sizes[2])))
        return (struct pass_input){0};
    /* The other dimension has frames, or the tiles of an image. */
    uint64_t parts = sizes[2] == 3 ? sizes[1] : sizes[2];
    return is_video || !is_named
               ? (struct pass_input){INPUT_VIDEO, sizes[0], .frames = sizes[0] * parts,
                                     .height = sizes[3], .width = sizes[4]}
               : (struct pass_input){INPUT_IMAGE, .items = sizes[0]};
}

static struct pass_input read_argument(const struct argument *argument, const char *name,
                                       enum phase phase)
{
    const uint64_t *sizes = argument->sizes;
    if (text_matches("*input_ids|ids|*token_ids|tokens", name) && argument->rank <= 2)
        return argument->rank == 2
                   ? (struct pass_input){INPUT_TEXT, sizes[0], .tokens = sizes[0] * sizes[1]}
                   : (struct pass_input){INPUT_TEXT, .tokens = sizes[0]};
    if (text_matches("inputs_embeds", name) && argument->rank == 2)
        return (struct pass_input){INPUT_TEXT, .tokens = sizes[0]};
    if (text_matches("*audio*|input_features|input_values|mel|mels|*_mel|mel_*|wav|wavs|*wave*|"
                     "*spectrogram*|speech*|pcm*|fbank*|mfcc*|sound*",
                     name) ||
        (phase == PHASE_AUDIO_ACTIVATIONS && !argument->owner && argument->rank == 3))
        return (struct pass_input){INPUT_AUDIO, .items = argument->rank > 1 ? sizes[0] : 1};
    return read_pictures(argument, name);
}

bool pass_input_suits(enum input_kind kind, enum phase phase)
{
    switch (phase) {
    case PHASE_VISION_ACTIVATIONS:
        return kind == INPUT_IMAGE || kind == INPUT_VIDEO;
    case PHASE_AUDIO_ACTIVATIONS:
        return kind == INPUT_AUDIO;
    case PHASE_LLM_ACTIVATIONS:
        return kind == INPUT_TEXT;
    default:
        return kind != INPUT_UNKNOWN;
    }
}

/* Two dimensions may be tokens by width, unless a module within has the first one, and three. */
static uint64_t batch_of(const struct round *round, const struct catalog *catalog)
{
    const struct argument *first = round->arguments;
    /* PyTorch's own transformers may have the batch second. */
    if (!round->argument_count || first->owner ||
        text_matches("src|tgt|query", catalog_string(catalog, first->name)))
        return 0;
    for (size_t i = 0; i < round->argument_count; i++)
        if (round->arguments[i].rank >= 3 && round->arguments[i].sizes[0] == first->sizes[0])
            return first->sizes[0];
    return 0;
}

/* Where patches come as rows, a tensor of grids has a row for each item. */
static uint64_t grid_count(const struct round *round, const struct catalog *catalog,
                           enum input_kind kind)
{
    for (size_t i = 0; i < round->argument_count; i++) {
        const char *name = catalog_string(catalog, round->arguments[i].name);
        if (round->arguments[i].rank == 2 &&
            (kind == INPUT_VIDEO ? text_matches("video_grid_thw", name)
                                 : text_matches("image_grid_thw", name)))
            return round->arguments[i].sizes[0];
    }
    return 0;
}

struct pass_input pass_input_of(const struct round *round, const struct catalog *catalog,
                                enum phase phase)
{
    struct pass_input found = {0};
    for (size_t i = 0; i < round->argument_count; i++) {
        const struct argument *argument = &round->arguments[i];
        struct pass_input input =
            read_argument(argument, catalog_string(catalog, argument->name), phase);
        if (!pass_input_suits(input.kind, phase) ||
            (found.kind && !argument->owner && found.kind != input.kind)) {
            /* With no phase to choose between a picture and a text, neither is named. */
            if (pass_input_suits(input.kind, phase))
                return (struct pass_input){.items = batch_of(round, catalog)};
            continue;
        }
        if (!found.kind)
            found = input;
    }
    if (found.patches)
        found.items = grid_count(round, catalog, found.kind);
    return found.kind ? found : (struct pass_input){.items = batch_of(round, catalog)};
}

enum phase pass_input_part(const struct round *round, const struct catalog *catalog,
                           uint32_t *owner)
{
    enum phase part = PHASE_UNKNOWN;
    *owner = 0;
    for (const struct argument *argument = round->arguments;
         argument < round->arguments + round->argument_count; argument++) {
        const char *name = catalog_string(catalog, argument->name);
        enum phase own = text_matches("pixel_values*", name) ? PHASE_VISION_ACTIVATIONS
                         : text_matches("input_features|input_values", name)
                             ? PHASE_AUDIO_ACTIVATIONS
                         : text_matches("*input_ids", name) ? PHASE_LLM_ACTIVATIONS
                                                            : PHASE_UNKNOWN;
        if (!argument->owner || own == PHASE_UNKNOWN || (*owner && argument->owner != *owner))
            continue;
        if (*owner && own != part)
            return PHASE_UNKNOWN;
        *owner = argument->owner;
        part = own;
    }
    return part;
}

bool pass_input_has(const struct round *round, const struct catalog *catalog, const char *names)
{
    for (size_t i = 0; i < round->argument_count; i++)
        if (text_matches(names, catalog_string(catalog, round->arguments[i].name)))
            return true;
    return false;
}
