/* Gives the size in pixels where that is known, and else in what the model counts. */
#include "analyzer/diagnose/input_words.h"

#include <string.h>

enum {
    IDS_NAMED = 3
};

static const char *counted(uint64_t count, const char *one, const char *many)
{
    return count == 1 ? format("one %s", one)
           : count    ? format("%llu %s", (unsigned long long)count, many)
                      : many;
}

static const char *extent_words(const struct pass_input *input)
{
    const char *size = format("%s%llu x %llu", input->is_mixed ? "up to " : "",
                              (unsigned long long)input->width, (unsigned long long)input->height);
    if (input->width && input->frames)
        return format(", with %s of %s", counted(input->frames, "frame", "frames"), size);
    if (input->width && input->tiles)
        return format(", in %s of %s", counted(input->tiles, "tile", "tiles"), size);
    if (input->width)
        return format(" of %s", size);
    if (!input->patches && !input->tokens)
        return "";
    const char *amount = input->patches ? counted(input->patches, "patch", "patches")
                                        : counted(input->tokens, "token", "tokens");
    return input->items == 1 ? format(" of %s", amount) : format(", %s in all", amount);
}

static const char *text_words(const struct pass_input *input)
{
    const char *sequences = counted(input->items, "sequence", "sequences");
    if (!input->tokens)
        return sequences;
    if (input->items <= 1)
        return counted(input->tokens, "token", "tokens");
    /* An engine packs sequences of any length into one step. */
    return input->is_observed ? format("%s%s", sequences, extent_words(input))
                              : format("%s of %s", sequences,
                                       counted(input->tokens / input->items, "token", "tokens"));
}

const char *input_words(const struct pass_input *input)
{
    switch (input->kind) {
    case INPUT_IMAGE:
        return format("%s%s", counted(input->items, "image", "images"), extent_words(input));
    case INPUT_VIDEO:
        return format("%s%s", counted(input->items, "video", "videos"), extent_words(input));
    case INPUT_AUDIO:
        return format("%s%s", counted(input->items, "audio clip", "audio clips"),
                      extent_words(input));
    case INPUT_TEXT:
        return text_words(input);
    default:
        return input->items > 1 ? format("a batch of %llu", (unsigned long long)input->items)
                                : NULL;
    }
}

/* An engine names the requests of a whole step, of which an encoder may have been given some. */
static const char *request_words(text_list ids)
{
    if (ids.count <= 1)
        return ids.count ? format(", in request %s", ids.items[0]) : "";
    size_t named = ids.count <= IDS_NAMED + 1 ? ids.count - 1 : IDS_NAMED;
    const char *words = ", in a step with requests";
    for (size_t i = 0; i < named; i++)
        words = format("%s%s %s", words, i ? "," : "", ids.items[i]);
    return named + 1 == ids.count ? format("%s and %s", words, ids.items[named])
                                  : format("%s and %zu more", words, ids.count - named);
}

const char *input_sentences(const struct pass_input *input, const struct pass_input *largest,
                            bool is_trial)
{
    if (is_trial)
        return format("The engine was trying itself out on %s.", input_words(input));
    return format("The input was %s%s.%s", input_words(input), request_words(input->request_ids),
                  largest->kind && strcmp(input_words(largest), input_words(input)) != 0
                      ? format(" The largest that had succeeded was %s.", input_words(largest))
                      : "");
}
