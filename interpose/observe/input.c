/* Sizes come from the grids of patches where an encoder has those as a list, and else from the
 * shape of its pixels. */
#include "interpose/observe/input.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/text.h"
#include "common/engines/places.h"
#include "common/format/phase.h"
#include "interpose/journal/journal.h"

enum {
    LEAST_PATCH_VALUES = 256, /* with fewer, a row is not the pixels of a patch */
    MAX_SIZE = 1 << 28,       /* so that no product overflows */
};

static const json_t *part(const json_t *found, enum input_part which)
{
    char key[64];
    snprintf(key, sizeof key, "%s=%s", yield_names[YIELD_INPUT], input_part_names[which]);
    return json_object_get(found, key);
}

static uint64_t size_of(const json_t *value)
{
    double size = json_number_value(value);
    return size > 0 && size < MAX_SIZE ? (uint64_t)size : 0;
}

static uint64_t size_at(const json_t *list, size_t index)
{
    return size_of(json_array_get(list, index));
}

static void read_shape(struct record *record, const json_t *shape)
{
    size_t rank = json_array_size(shape);
    if (rank == 2 && size_at(shape, 1) >= LEAST_PATCH_VALUES)
        record->input.patches = size_at(shape, 0);
    if (rank < 4 || size_at(shape, rank - 3) != 3)
        return;
    record->input.parts = size_at(shape, 0) * (rank == 5 ? size_at(shape, 1) : 1);
    record->input.height = size_at(shape, rank - 2);
    record->input.width = size_at(shape, rank - 1);
}

static void read_grids(struct record *record, const json_t *found)
{
    const json_t *grids = part(found, PART_GRIDS);
    uint64_t patches = 0, steps = 0, rows = 0, columns = 0;
    bool is_mixed = false;
    for (size_t i = 0; i < json_array_size(grids); i++) {
        const json_t *grid = json_array_get(grids, i);
        uint64_t area = size_at(grid, 1) * size_at(grid, 2);
        if (json_array_size(grid) != 3 || !area || area >= MAX_SIZE || !size_at(grid, 0))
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
    if (!patches || (record->input.patches && patches != record->input.patches))
        return;
    uint64_t side = size_of(part(found, PART_GRID_SIDE));
    record->input.items = record->input.items ? record->input.items : json_array_size(grids);
    record->input.patches = patches;
    record->input.width = columns * side;
    record->input.height = rows * side;
    record->input.flags |= is_mixed ? VLMT_IS_MIXED : 0;
    if (record->input.kind == VLMT_VIDEO)
        record->input.parts = steps * size_of(part(found, PART_GRID_FRAMES));
}

/* An id is a client's text, so a line's end in it must not make two ids of it. */
static void append(struct record *record, const json_t *requests)
{
    char *ids = NULL;
    FILE *out = json_array_size(requests) ? open_memstream(&ids, &record->text_bytes) : NULL;
    for (size_t i = 0; out && i < json_array_size(requests); i++) {
        const char *id = json_string_value(json_array_get(requests, i));
        for (const char *at = id; at && *at; at++)
            putc(*at == '\n' ? '?' : *at, out);
        fputs(id ? "\n" : "", out);
    }
    if (!out || fclose(out))
        record->text_bytes = 0;
    record->text = record->text_bytes ? ids : NULL;
    journal_append(record);
    free(ids);
}

void input_record(const json_t *found, bool has_failed)
{
    static const char *const kinds[] = {"", "image", "video", "audio"};
    const char *media = json_string_value(part(found, PART_MEDIA));
    int kind = media ? name_index(kinds, COUNT(kinds), media) : -1;
    uint64_t flags = has_failed ? VLMT_HAS_FAILED : 0;
    if (kind > 0) {
        struct record record = {
            VLMT_INPUT,
            .input = {(uint64_t)kind, flags, .items = size_of(part(found, PART_MEDIA_ITEMS))}};
        if (kind != VLMT_AUDIO) {
            read_shape(&record, part(found, PART_MEDIA_SHAPE));
            read_grids(&record, found);
        }
        uint64_t merge = size_of(part(found, PART_GRID_MERGE));
        record.input.tokens = merge ? record.input.patches / (merge * merge) : 0;
        append(&record, has_failed ? part(found, PART_MEDIA_REQUESTS) : NULL);
    }
    struct record text = {VLMT_INPUT,
                          .input = {VLMT_TEXT, flags, size_of(part(found, PART_TEXT_ITEMS)),
                                    .tokens = size_of(part(found, PART_TEXT_TOKENS))}};
    if (has_failed && (text.input.items || text.input.tokens))
        append(&text, part(found, PART_TEXT_REQUESTS));
}
