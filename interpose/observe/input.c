/* Sizes come from the grids of patches where an encoder has those as a list, and else from the
 * shape of its pixels. */
#include "interpose/observe/input.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "common/base/text.h"
#include "common/engines/places.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/thread.h"
#include "interpose/journal/journal.h"

enum {
    LEAST_PATCH_VALUES = 256, /* with fewer, a row is not the pixels of a patch */
    MAX_COUNT = 1 << 30,
};

/* 0 stands for a figure that is not known. */
enum figure {
    ITEMS,
    PATCHES,
    TOKENS,
    WIDTH,
    HEIGHT,
    PARTS,
    FIGURE_COUNT
};

struct input {
    enum vlmt_input_kind kind; /* or 0 */
    bool is_mixed;
    uint32_t figures[FIGURE_COUNT];
};

static _Thread_local struct input encoding __attribute__((tls_model("initial-exec")));

static struct {
    pthread_mutex_t lock;
    struct input by_kind[VLMT_TEXT];
} largest;
AT_FORK_RESET(largest);

static const json_t *part(const json_t *found, enum input_part which)
{
    char key[64];
    snprintf(key, sizeof key, "%s=%s", yield_names[YIELD_INPUT], input_part_names[which]);
    return json_object_get(found, key);
}

static uint32_t bounded(double count)
{
    return count > 0 && count < MAX_COUNT ? (uint32_t)count : 0;
}

static uint32_t count_of(const json_t *found, enum input_part which)
{
    return bounded(json_number_value(part(found, which)));
}

static double size_at(const json_t *list, size_t index)
{
    return bounded(json_number_value(json_array_get(list, index)));
}

/* A word, or a list that has only that word. */
static enum vlmt_input_kind kind_of(const json_t *media)
{
    static const char *const names[] = {
        [VLMT_IMAGE] = "image", [VLMT_VIDEO] = "video", [VLMT_AUDIO] = "audio"};
    const json_t *first = json_is_array(media) ? json_array_get(media, 0) : media;
    for (size_t i = 1; i < json_array_size(media); i++)
        if (!json_equal(first, json_array_get(media, i)))
            return 0;
    for (int kind = VLMT_IMAGE; kind <= VLMT_AUDIO && json_is_string(first); kind++)
        if (!strcasecmp(json_string_value(first), names[kind]))
            return kind;
    return 0;
}

static void read_shape(struct input *input, const json_t *shape)
{
    size_t rank = json_array_size(shape);
    if (rank == 2 && size_at(shape, 1) >= LEAST_PATCH_VALUES)
        input->figures[PATCHES] = bounded(size_at(shape, 0));
    if (rank < 4 || size_at(shape, rank - 3) != 3)
        return;
    if (!input->figures[ITEMS] && (rank == 5 || input->kind == VLMT_IMAGE))
        input->figures[ITEMS] = bounded(size_at(shape, 0));
    input->figures[PARTS] = bounded(size_at(shape, 0) * (rank == 5 ? size_at(shape, 1) : 1));
    input->figures[HEIGHT] = bounded(size_at(shape, rank - 2));
    input->figures[WIDTH] = bounded(size_at(shape, rank - 1));
}

static void read_grids(struct input *input, const json_t *found)
{
    const json_t *grids = part(found, PART_GRIDS);
    double patches = 0, steps = 0, rows = 0, columns = 0;
    bool is_mixed = false;
    for (size_t i = 0; i < json_array_size(grids); i++) {
        const json_t *grid = json_array_get(grids, i);
        double area = size_at(grid, 1) * size_at(grid, 2);
        if (json_array_size(grid) != 3 || !bounded(area * size_at(grid, 0)))
            return;
        patches += area * size_at(grid, 0);
        steps += size_at(grid, 0);
        is_mixed |= i && (size_at(grid, 1) != rows || size_at(grid, 2) != columns);
        if (area > rows * columns) {
            rows = size_at(grid, 1);
            columns = size_at(grid, 2);
        }
    }
    /* An encoder that was given only some of the pixels has only some of the grids. */
    uint32_t *figures = input->figures;
    if (!bounded(patches) || (figures[PATCHES] && patches != figures[PATCHES]))
        return;
    figures[ITEMS] = figures[ITEMS] ? figures[ITEMS] : (uint32_t)json_array_size(grids);
    figures[PATCHES] = bounded(patches);
    figures[WIDTH] = bounded(columns * count_of(found, PART_GRID_SIDE));
    figures[HEIGHT] = bounded(rows * count_of(found, PART_GRID_SIDE));
    input->is_mixed = is_mixed;
    if (input->kind == VLMT_VIDEO)
        figures[PARTS] = bounded(steps * count_of(found, PART_GRID_FRAMES));
}

static struct input read_media(const json_t *found)
{
    struct input input = {0};
    if (!count_of(found, PART_IS_ENCODING) || !(input.kind = kind_of(part(found, PART_MEDIA))))
        return input;
    input.figures[ITEMS] = count_of(found, PART_MEDIA_ITEMS);
    if (input.kind != VLMT_AUDIO) {
        read_shape(&input, part(found, PART_MEDIA_SHAPE));
        read_grids(&input, found);
    }
    double merge = count_of(found, PART_GRID_MERGE), patches = input.figures[PATCHES];
    input.figures[TOKENS] = merge > 0 && patches > 0 ? bounded(patches / (merge * merge))
                                                     : count_of(found, PART_MEDIA_TOKENS);
    return input;
}

/* Two looks at one input differ only in what each could not see. */
static bool may_be_same(const struct input *one, const struct input *other)
{
    bool is_same = one->kind == other->kind;
    for (int i = 0; i < FIGURE_COUNT; i++)
        is_same &= !one->figures[i] || !other->figures[i] || one->figures[i] == other->figures[i];
    return is_same;
}

static double extent_of(const struct input *input)
{
    const uint32_t *figures = input->figures;
    double pixels = (double)figures[PARTS] * figures[WIDTH] * figures[HEIGHT];
    return figures[PATCHES] ? figures[PATCHES] : pixels > 0 ? pixels : figures[TOKENS];
}

void input_succeed(void)
{
    thread.is_encoding = false;
    pthread_mutex_lock(&largest.lock);
    struct input *rival = &largest.by_kind[encoding.kind];
    if (extent_of(&encoding) > 0 ? extent_of(&encoding) > extent_of(rival)
                                 : encoding.figures[ITEMS] > rival->figures[ITEMS])
        *rival = encoding;
    pthread_mutex_unlock(&largest.lock);
}

/* An encoder that has gone on to another input got through the last one. */
static void go_on_to(const struct input *input)
{
    if (thread.is_encoding && input->kind && !may_be_same(&encoding, input))
        input_succeed();
}

void input_see(const json_t *found)
{
    struct input input = read_media(found);
    if (!input.kind)
        return;
    go_on_to(&input);
    for (int i = 0; i < FIGURE_COUNT && thread.is_encoding; i++)
        input.figures[i] = input.figures[i] ? input.figures[i] : encoding.figures[i];
    input.is_mixed |= thread.is_encoding && encoding.is_mixed;
    encoding = input;
    thread.is_encoding = true;
}

/* An id is a client's text, so a line's end in it must not make two ids of it. */
static void append(const struct input *input, uint64_t flags, const json_t *requests)
{
    const uint32_t *figures = input->figures;
    struct record record = {VLMT_INPUT,
                            .input = {input->kind, flags | (input->is_mixed ? VLMT_IS_MIXED : 0),
                                      figures[ITEMS], figures[PATCHES], figures[TOKENS],
                                      figures[WIDTH], figures[HEIGHT], figures[PARTS]}};
    char *ids = NULL;
    FILE *out = json_array_size(requests) ? open_memstream(&ids, &record.text_bytes) : NULL;
    for (size_t i = 0; out && i < json_array_size(requests); i++) {
        const char *id = json_string_value(json_array_get(requests, i));
        for (const char *at = id; at && *at; at++)
            putc(*at == '\n' ? '?' : *at, out);
        fputs(id ? "\n" : "", out);
    }
    if (!out || fclose(out))
        record.text_bytes = 0;
    record.text = record.text_bytes ? ids : NULL;
    journal_append(&record);
    free(ids);
}

void input_record_failure(const json_t *found)
{
    struct input media = read_media(found);
    struct input text = {VLMT_TEXT, .figures = {[ITEMS] = count_of(found, PART_TEXT_ITEMS),
                                                [TOKENS] = count_of(found, PART_TEXT_TOKENS)}};
    if (media.kind) {
        go_on_to(&media);
        pthread_mutex_lock(&largest.lock);
        struct input earlier = largest.by_kind[media.kind];
        pthread_mutex_unlock(&largest.lock);
        if (earlier.kind)
            append(&earlier, VLMT_HAD_SUCCEEDED, NULL);
        append(&media, 0, part(found, PART_MEDIA_REQUESTS));
    } else if (!count_of(found, PART_IS_ENCODING) &&
               (text.figures[ITEMS] || text.figures[TOKENS])) {
        append(&text, 0, part(found, PART_TEXT_REQUESTS));
    }
}
