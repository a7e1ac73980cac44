/* Writes the chunks that let a reader do without an epoch's events. */
#include "interpose/writer/epochs.h"

#include <stdlib.h>
#include <string.h>

#include "common/format/traits.h"
#include "interpose/base/at_fork.h"
#include "interpose/journal/journal.h"
#include "interpose/sampler/sampler.h"
#include "interpose/writer/backlog.h"
#include "interpose/writer/landmarks.h"

/* How many bytes of chunks make an epoch. It is small, since the backlog holds a few; but long
 * beside its state, as far as the cap allows. The first is always kept, so a short trace has
 * nothing extra. */
enum {
    EPOCH_BYTES = 1 << 20,
    EPOCH_TO_STATE = 8,
    FIRST_EPOCH_SHARE = 8, /* of the cap */
    EPOCH_SHARE = 32,
};

static struct {
    uint64_t events_bytes, state_bytes;

    /* Records on their way to a chunk. A chunk's definitions always fit. */
    uint8_t *records;
    size_t size;
    uint64_t position;
} epoch;
AT_FORK_RESET(epoch);

bool epochs_set_up(void)
{
    epoch.records = malloc(journal_ring_bytes() + RECORD_MAX_HEAD_BYTES);
    return epoch.records;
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
    size_t bytes = epoch.size ? backlog_add(magic, epoch.position, epoch.records, epoch.size) : 0;
    epoch.state_bytes += magic == VLMT_STATE_MAGIC ? bytes : 0;
    epoch.size = 0;
}

void epochs_see(const struct record *record)
{
    if (record_is_definition(record) && landmarks.epoch &&
        epoch.size + record->text_bytes <= journal_ring_bytes())
        add(record);
}

static void add_to_state(const struct record *record, void *unused)
{
    (void)unused;
    if (epoch.size >= journal_ring_bytes() / 2)
        flush(VLMT_STATE_MAGIC);
    add(record);
}

static bool is_over(uint64_t cap_bytes)
{
    return epoch.events_bytes >= cap_bytes / (landmarks.epoch ? EPOCH_SHARE : FIRST_EPOCH_SHARE) ||
           (epoch.events_bytes >= EPOCH_BYTES &&
            epoch.events_bytes >= EPOCH_TO_STATE * epoch.state_bytes);
}

bool epochs_after_chunk(const struct ledger *ledger, uint64_t position, size_t chunk_bytes,
                        uint64_t cap_bytes)
{
    epoch.events_bytes += chunk_bytes;
    epoch.position = position;
    flush(VLMT_DEFINITIONS_MAGIC);
    if (!is_over(cap_bytes))
        return false;

    landmarks.epoch++;
    landmarks.epoch_start_us = ledger->now.time_us;
    epoch.events_bytes = epoch.state_bytes = 0;
    add(&(struct record){VLMT_CLOCK, .clock = {ledger->now.time_us}});
    ledger_save(ledger, add_to_state, NULL);
    flush(VLMT_STATE_MAGIC);
    sampler_refresh();
    return true;
}
