/* Writes the chunks that let a reader do without an epoch's events. */
#include "interpose/writer/epochs.h"

#include <stdlib.h>
#include <string.h>

#include "common/format/traits.h"
#include "interpose/journal/store.h"
#include "interpose/sampler/sampler.h"
#include "interpose/writer/chunks.h"
#include "interpose/writer/thinning.h"

enum {
    /* Shares of the cap. The first epoch is always kept, so a short trace has nothing extra. */
    FIRST_EPOCH_SHARE = 8,
    EPOCH_SHARE = 32,
};

static struct {
    uint64_t cap_bytes;
    uint64_t bytes, limit_bytes; /* of this epoch's events */
    bool is_first;

    /* Records on their way to a chunk. A chunk's definitions always fit. */
    uint8_t *records;
    size_t size;
    uint64_t position;
    bool has_failed;
} epoch;

bool epochs_set_up(uint64_t cap_bytes)
{
    memset(&epoch, 0, sizeof epoch);
    epoch.cap_bytes = cap_bytes;
    epoch.limit_bytes = cap_bytes / FIRST_EPOCH_SHARE;
    epoch.is_first = true;
    epoch.records = malloc(store_ring_bytes() + RECORD_MAX_HEAD_BYTES);
    return epoch.records && thinning_set_up(cap_bytes);
}

static void add(const struct record *record)
{
    epoch.size += record_encode_head(record, epoch.records + epoch.size);
    if (record->text_bytes)
        memcpy(epoch.records + epoch.size, record->text, record->text_bytes);
    epoch.size += record->text_bytes;
}

static void flush(uint32_t magic)
{
    if (epoch.size && !epoch.has_failed) {
        epoch.has_failed = !chunks_write(magic, epoch.position, epoch.records, epoch.size);
        thinning_add_piece(magic);
    }
    epoch.size = 0;
}

void epochs_see(const struct record *record)
{
    if (record_is_definition(record) && !epoch.is_first &&
        epoch.size + record->text_bytes <= store_ring_bytes())
        add(record);
}

static void add_to_state(const struct record *record, void *unused)
{
    (void)unused;
    if (epoch.size >= store_ring_bytes() / 2)
        flush(VLMT_STATE_MAGIC);
    add(record);
}

bool epochs_after_chunk(const struct ledger *ledger, uint64_t position)
{
    epoch.bytes += thinning_add_piece(VLMT_EVENTS_MAGIC);
    epoch.position = position;
    flush(VLMT_DEFINITIONS_MAGIC);
    if (epoch.bytes < epoch.limit_bytes || thinning_is_under_way())
        return false;

    thinning_begin_epoch(ledger->now.time_us);
    add(&(struct record){VLMT_CLOCK, .clock = {ledger->now.time_us}});
    ledger_save(ledger, add_to_state, NULL);
    flush(VLMT_STATE_MAGIC);
    sampler_refresh();
    epoch.bytes = 0;
    epoch.limit_bytes = epoch.cap_bytes / EPOCH_SHARE;
    epoch.is_first = false;
    return true;
}
