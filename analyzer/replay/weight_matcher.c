/* Keeps a table of the stored tensors' sizes for each width that the tensors may be loaded at. */
#include "analyzer/replay/weight_matcher.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/base/arena.h"
#include "common/base/text.h"

enum {
    /* PyTorch rounds a tensor up, and leaves a large one the small rest of its block. */
    ROUNDING_BYTES = 512,
    PADDING_BYTES = 1 << 20,
    GIVE_UP_SHARE = 50, /* of the stored bytes, in tensors that match nothing */
    MAX_SIZES = 4096,
};

static const unsigned float_widths[] = {0 /* as stored */, 2, 4};

struct size {
    uint64_t bytes;
    uint32_t left[PART_COUNT];
};

struct size_table {
    struct size sizes[MAX_SIZES];
    size_t count;
    uint64_t total_bytes, largest_bytes;
    uint64_t stray_bytes, oversize_bytes;
    enum part last_part;
};

struct weight_matcher {
    const struct rules *rules;
    char *header;
    size_t header_bytes;
    struct size_table *tables; /* one for each width; NULL with no safetensors header */
    void (*see)(const struct stored_tensor *, void *);
    void *listener;
};

struct weight_matcher *weight_matcher_new(const struct rules *rules)
{
    struct weight_matcher *matcher = need(calloc(1, sizeof *matcher));
    matcher->rules = rules;
    return matcher;
}

void weight_matcher_free(struct weight_matcher *matcher)
{
    free(matcher->header);
    free(matcher->tables);
    free(matcher);
}

static void add_size(struct size_table *table, uint64_t bytes, enum part part)
{
    bytes += -bytes % ROUNDING_BYTES;
    size_t at = 0;
    while (at < table->count && table->sizes[at].bytes != bytes)
        at++;
    if (at == MAX_SIZES)
        return;
    table->count += at == table->count;
    table->sizes[at].bytes = bytes;
    table->sizes[at].left[part]++;
    table->total_bytes += bytes;
    if (bytes > table->largest_bytes)
        table->largest_bytes = bytes;
}

static void add_tensor(struct weight_matcher *matcher, const char *name, json_t *entry)
{
    const char *type;
    json_int_t start, end;
    if (json_unpack(entry, "{s:s, s:[II]}", "dtype", &type, "data_offsets", &start, &end) ||
        start < 0 || end <= start || (uint64_t)end >= RECORD_MAX_BYTES)
        return;
    uint64_t bytes = (uint64_t)(end - start);
    unsigned width = text_matches("F16|BF16", type) ? 2 : text_matches("F32", type) ? 4 : 0;
    const char *subjects[SUBJECT_COUNT] = {[SUBJECT_TENSOR] = name};
    enum part part = verdict_value(rules_match(matcher->rules, subjects), VERB_PART);
    if (matcher->see)
        matcher->see(&(struct stored_tensor){name, bytes, width, part}, matcher->listener);
    for (size_t i = 0; i < COUNT(float_widths); i++)
        add_size(&matcher->tables[i], width && i ? bytes / width * float_widths[i] : bytes, part);
}

void weight_matcher_see(struct weight_matcher *matcher, const struct record *record)
{
    uint64_t offset = record->checkpoint.offset, total = record->checkpoint.total_bytes;
    if (!total) {
        free(matcher->tables);
        matcher->tables = NULL;
    }
    if (!record->text_bytes || total > VLMT_MAX_CHECKPOINT_BYTES ||
        (offset && offset != matcher->header_bytes) || offset >= total ||
        record->text_bytes > total - offset)
        return;
    matcher->header_bytes = offset + record->text_bytes;
    matcher->header = need(realloc(matcher->header, total));
    memcpy(matcher->header + offset, record->text, record->text_bytes);
    if (matcher->header_bytes < total)
        return;

    if (!matcher->tables)
        matcher->tables = need(calloc(COUNT(float_widths), sizeof *matcher->tables));
    json_t *root = json_loadb(matcher->header, total, 0, NULL);
    for (void *at = json_object_iter(root); at; at = json_object_iter_next(root, at))
        add_tensor(matcher, json_object_iter_key(at), json_object_iter_value(at));
    json_decref(root);
}

/* Loaders go through the names in order, so of two parts that have this size the last is likelier.
 */
static int part_left(const struct size *size, enum part last_part)
{
    if (size->left[last_part])
        return last_part;
    int part = PART_COUNT - 1;
    while (part >= 0 && !size->left[part])
        part--;
    return part;
}

static enum part claim(struct size_table *table, uint64_t bytes)
{
    struct size *best = NULL;
    for (struct size *size = table->sizes; size < table->sizes + table->count; size++) {
        bool fits = size->bytes == bytes || (size->bytes > PADDING_BYTES && size->bytes < bytes &&
                                             bytes <= size->bytes + PADDING_BYTES);
        if (fits && part_left(size, table->last_part) >= 0 && (!best || size->bytes > best->bytes))
            best = size;
    }
    if (!best) {
        /* transformers first reserves one block for the whole model, which is no bad sign. */
        *(bytes > table->largest_bytes ? &table->oversize_bytes : &table->stray_bytes) += bytes;
        return PART_NONE;
    }
    table->last_part = (enum part)part_left(best, table->last_part);
    best->left[table->last_part]--;
    return table->stray_bytes > table->total_bytes / GIVE_UP_SHARE ? PART_NONE : table->last_part;
}

static enum part part_of(enum phase weights)
{
    enum part part = PART_COUNT - 1;
    while (part && part_weights(part) != weights)
        part--;
    return part;
}

enum phase weight_matcher_next(void *argument, enum phase phase, uint64_t bytes)
{
    struct weight_matcher *matcher = argument;
    enum part part = PART_NONE;
    uint64_t least_missed = UINT64_MAX;
    for (size_t i = 0; matcher->tables && i < COUNT(float_widths); i++) {
        struct size_table *table = &matcher->tables[i];
        if (phase != PHASE_WEIGHTS)
            table->last_part = part_of(phase);
        enum part claimed = claim(table, bytes);
        if (table->stray_bytes + table->oversize_bytes < least_missed) {
            least_missed = table->stray_bytes + table->oversize_bytes;
            part = claimed;
        }
    }
    return phase == PHASE_WEIGHTS ? part_weights(part) : phase;
}

void weight_matcher_listen(struct weight_matcher *matcher,
                           void (*see)(const struct stored_tensor *, void *), void *listener)
{
    matcher->see = see;
    matcher->listener = listener;
}
