/* Maps what a stack is made of to ids. */
#include "interpose/stacks/intern.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/hash.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/thread.h"
#include "interpose/journal/journal.h"

enum {
    MAX_STRING_BYTES = 1024,
    MAX_TOTAL_TEXT_BYTES = 8 << 20,
};
_Static_assert((int)INTERN_MAX_ID < (int)VLMT_MAX_ID, "ids must fit the format");

/* Only 64-bit hashes are kept, as the trace has the contents. An entry of uthash's would be five
 * times this size, inside a server that may have little memory to spare. */
struct table {
    struct entry {
        uint64_t hash;
        uint32_t id; /* 0 in an empty entry */
    } * entries;
    uint32_t count, capacity;
};

static struct {
    pthread_mutex_t lock;
    struct table strings, frames, stacks, addresses;
    size_t text_bytes;
    bool has_overflowed;
} tables;

static struct entry *probe(const struct table *table, uint64_t hash)
{
    for (size_t i = hash >> 32;; i++) {
        struct entry *entry = &table->entries[i & (table->capacity - 1)];
        if (!entry->id || entry->hash == hash)
            return entry;
    }
}

static uint32_t find(const struct table *table, uint64_t hash)
{
    return table->count ? probe(table, hash)->id : 0;
}

static bool grow(struct table *table)
{
    struct table grown = {.count = table->count,
                          .capacity = table->capacity ? 2 * table->capacity : 1024};
    grown.entries = calloc(grown.capacity, sizeof *grown.entries);
    if (!grown.entries)
        return false;
    for (uint32_t i = 0; i < table->capacity; i++)
        if (table->entries[i].id)
            *probe(&grown, table->entries[i].hash) = table->entries[i];
    free(table->entries);
    *table = grown;
    return true;
}

static bool add(struct table *table, uint64_t hash, uint32_t id)
{
    if (table->count == INTERN_MAX_ID || (2 * table->count >= table->capacity && !grow(table)))
        return false;
    *probe(table, hash) = (struct entry){hash, id};
    table->count++;
    return true;
}

/* The first field of each definition is its id. */
static uint32_t intern(struct table *table, uint64_t hash, struct record *definition)
{
    pthread_mutex_lock(&tables.lock);
    uint32_t id = find(table, hash);
    if (!id && tables.text_bytes + definition->text_bytes <= MAX_TOTAL_TEXT_BYTES &&
        add(table, hash, table->count + 1)) {
        tables.text_bytes += definition->text_bytes;
        definition->field[0] = id = table->count;
        journal_append(definition);
    } else if (!id && !tables.has_overflowed) {
        tables.has_overflowed = true;
        journal_note(true, "the table of stacks filled up; new stacks count as unknown");
    }
    pthread_mutex_unlock(&tables.lock);
    return id;
}

uint32_t intern_string(const char *text)
{
    size_t size = text ? strnlen(text, MAX_STRING_BYTES) : 0;
    struct record record = {.type = VLMT_STRING, .text = text, .text_bytes = size};
    return size ? intern(&tables.strings, hash_bytes(text, size), &record) : 0;
}

uint32_t intern_frame(const struct frame_key *key)
{
    struct record record = {
        .type = VLMT_FRAME,
        .frame = {0, key->kind, key->function, key->file, key->line, key->class_name, key->offset}};
    return intern(&tables.frames, hash_bytes(key, sizeof *key), &record);
}

uint32_t intern_stack(uint32_t caller, uint32_t frame)
{
    struct record record = {.type = VLMT_STACK, .stack = {0, caller, frame}};
    return frame ? intern(&tables.stacks, hash_mix(0, (uint64_t)caller << 32 | frame), &record) : 0;
}

uint32_t intern_recall_address(uint64_t key)
{
    pthread_mutex_lock(&tables.lock);
    uint32_t frame = find(&tables.addresses, key);
    pthread_mutex_unlock(&tables.lock);
    return frame;
}

void intern_remember_address(uint64_t key, uint32_t frame)
{
    pthread_mutex_lock(&tables.lock);
    if (frame && !find(&tables.addresses, key))
        add(&tables.addresses, key, frame);
    pthread_mutex_unlock(&tables.lock);
}

AT_FORK_RESET(tables);
