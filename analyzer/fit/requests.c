/* A picture is plain grey. No two are the same grey, or an engine would encode only one. */
#include "analyzer/fit/requests.h"

#include <jansson.h>
#include <png.h>
#include <resolv.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_SIDE = 1 << 16,
    MAX_ITEMS = 512,
    MAX_WORDS = 1 << 22
};

const char *requests_why_not(const struct pass_input *input)
{
    if (input->kind == INPUT_TEXT)
        return input->tokens && input->tokens <= MAX_WORDS ? NULL : "it has no length";
    if (input->kind != INPUT_IMAGE && input->kind != INPUT_VIDEO)
        return "it is neither text, an image nor a video";
    if (!input->width || !input->height || input->width > MAX_SIDE || input->height > MAX_SIDE ||
        input->width * input->height > MAX_REQUEST_PIXELS)
        return format("a picture may have from 1 pixel to %d megapixels, and %d on a side",
                      MAX_REQUEST_PIXELS / 1000 / 1000, MAX_SIDE);
    if (!input->items || input->items > MAX_ITEMS)
        return format("the count may be from 1 to %d", MAX_ITEMS);
    if (input->kind == INPUT_VIDEO && (!input->frames || input->frames > MAX_REQUEST_FRAMES))
        return format("a video may have from 1 to %d frames", MAX_REQUEST_FRAMES);
    return NULL;
}

/* Returns a PNG in base 64, to be freed. */
static char *picture(const struct pass_input *input)
{
    static unsigned serial;
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)input->width,
                       .height = (png_uint_32)input->height,
                       .format = PNG_FORMAT_RGB_COLORMAP,
                       .colormap_entries = 1};
    const uint8_t colour[] = {(uint8_t)serial, (uint8_t)(serial >> 8), 128};
    serial++;
    void *pixels = need(calloc(input->width, input->height));
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    uint8_t *file = need(malloc(size));
    if (!png_image_write_to_memory(&image, file, &size, 0, pixels, 0, colour))
        die_for_lack_of_memory();
    char *text = need(malloc(2 * size));
    b64_ntop(file, size, text, 2 * size);
    free(file);
    free(pixels);
    return text;
}

/* A video is its frames with commas between, which vLLM takes whatever their format. */
static json_t *medium(const struct pass_input *input)
{
    bool is_video = input->kind == INPUT_VIDEO;
    const char *type = is_video ? "video_url" : "image_url";
    char *url, *frame = picture(input);
    size_t size;
    FILE *out = need(open_memstream(&url, &size));
    fprintf(out, "data:%s;base64,%s", is_video ? "video/jpeg" : "image/png", frame);
    for (uint64_t i = 1; is_video && i < input->frames; i++)
        fprintf(out, ",%s", frame);
    fclose(out);
    json_t *part = json_pack("{s:s, s:{s:s}}", "type", type, type, "url", url);
    free(frame);
    free(url);
    return part;
}

static json_t *prompt(uint64_t words)
{
    char *text = need(malloc(2 * words));
    for (uint64_t i = 0; i < 2 * words; i++)
        text[i] = i % 2 ? 'a' : ' ';
    json_t *string = json_stringn(text, 2 * words);
    free(text);
    return string;
}

/* A text goes as it is, since a model may have no template for chat. */
struct request requests_make(const char *model, const struct pass_input *input)
{
    json_t *body =
        need(json_pack("{s:s, s:i, s:b}", "model", model, "max_tokens", 2, "ignore_eos", 1));
    if (input->kind == INPUT_TEXT) {
        json_object_set_new(body, "prompt", prompt(input->tokens));
    } else {
        json_t *parts = json_array();
        for (uint64_t i = 0; i < input->items; i++)
            json_array_append_new(parts, medium(input));
        json_array_append_new(parts, json_pack("{s:s, s:o}", "type", "text", "text", prompt(32)));
        json_object_set_new(body, "messages",
                            json_pack("[{s:s, s:o}]", "role", "user", "content", parts));
    }
    struct request request = {input->kind == INPUT_TEXT ? "/v1/completions"
                                                        : "/v1/chat/completions",
                              need(json_dumps(body, JSON_COMPACT))};
    json_decref(body);
    return request;
}

const char *requests_describe(const struct pass_input *input)
{
    if (input->kind == INPUT_TEXT)
        return format("a prompt of %llu words", (unsigned long long)input->tokens);
    const char *kind = input_kind_names[input->kind];
    return format("%s of %llu x %llu%s",
                  input->items > 1 ? format("%llu %ss", (unsigned long long)input->items, kind)
                                   : format("one %s", kind),
                  (unsigned long long)input->width, (unsigned long long)input->height,
                  input->frames ? format(" and %llu frames", (unsigned long long)input->frames)
                                : "");
}
