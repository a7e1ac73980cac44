/* A row keeps its sum at a bookmark by saving that when it first changes afterwards. */
#include "analyzer/measure/holder_samples.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/base/kept_hash.h"

/* Work is counted in rows that are read. An item of a ledger takes many times as long. */
enum {
    ITEM_WORK = 16,
    FREE_WORK = 20 * 1000 * 1000 * ITEM_WORK,
    WORK_A_STEP = 4 * ITEM_WORK,
};

struct sum {
    uint64_t bytes, count;
};

struct row {
    struct row_key {
        uint32_t stack, phase;
    } key;
    struct sum now, saved[HOLDER_BOOKMARKS];
    uint64_t version; /* of its table, when it last changed */
    bool is_listed;
    UT_hash_handle hh;
};

/* One process's holders on one device. */
struct table {
    struct row *rows;
    struct row **listed; /* those that hold something, now or at a bookmark; and some that did */
    size_t listed_count, listed_room;
    uint64_t phase_bytes[PHASE_COUNT]; /* of all rows */
    uint64_t version;                  /* goes up after each bookmark */
    struct bookmark {
        uint64_t step, move, version;
        bool is_known;
    } bookmarks[HOLDER_BOOKMARKS];
};

struct process_tables {
    struct table *by_ordinal[VLMT_MAX_DEVICES];
};

struct holder_sampler {
    const struct replay *replay;
    struct process_tables *processes;
    uint64_t work;
    LIST(struct gpu_moves { uint64_t counts[HOLDER_BOOKMARKS]; }) moves; /* by GPU */
};

static struct table *table_of(struct process_tables *tables, uint32_t ordinal)
{
    if (!tables->by_ordinal[ordinal])
        tables->by_ordinal[ordinal] = keep_zeroed(1, sizeof(struct table));
    return tables->by_ordinal[ordinal];
}

static void list_row(struct table *table, struct row *row)
{
    if (table->listed_count == table->listed_room) {
        table->listed_room = 2 * table->listed_room + 16;
        struct row **listed = keep_zeroed(table->listed_room, sizeof(struct row *));
        for (size_t i = 0; i < table->listed_count; i++)
            listed[i] = table->listed[i];
        table->listed = listed;
    }
    table->listed[table->listed_count++] = row;
    row->is_listed = true;
}

static void set_sum(struct table *table, struct row *row, struct sum sum)
{
    for (size_t i = 0; row->version != table->version && i < HOLDER_BOOKMARKS; i++)
        if (row->version <= table->bookmarks[i].version)
            row->saved[i] = row->now;
    row->version = table->version;
    table->phase_bytes[row->key.phase] += sum.bytes - row->now.bytes;
    row->now = sum;
}

static struct sum sum_at(const struct table *table, const struct row *row, size_t bookmark)
{
    return row->version <= table->bookmarks[bookmark].version ? row->now : row->saved[bookmark];
}

static void count_in(struct table *table, const struct holding *holding, int sign)
{
    struct row_key key = {holding->stack, holding->label.phase};
    struct row *row;
    HASH_FIND(hh, table->rows, &key, sizeof key, row);
    if (!row) {
        row = keep_zeroed(1, sizeof *row);
        row->key = key;
        HASH_ADD(hh, table->rows, key, sizeof key, row);
    }
    if (!row->is_listed)
        list_row(table, row);
    set_sum(table, row,
            (struct sum){row->now.bytes + (uint64_t)sign * holding->bytes,
                         row->now.count + (uint64_t)sign});
}

static void see_change(const struct holding *holding, int sign, void *tables)
{
    if (holding->bytes)
        count_in(table_of(tables, holding->device), holding, sign);
}

struct holder_sampler *holder_sampler_new(struct replay *replay)
{
    struct holder_sampler *sampler = keep_zeroed(1, sizeof *sampler);
    sampler->replay = replay;
    sampler->processes = keep_zeroed(replay->processes.count, sizeof *sampler->processes);
    FOR_EACH (process, replay->processes) {
        process_watch(process, see_change, &sampler->processes[process->index]);
    }
    return sampler;
}

static bool can_afford(struct holder_sampler *sampler, uint64_t work)
{
    if (sampler->work > FREE_WORK + WORK_A_STEP * sampler->replay->steps)
        return false;
    sampler->work += work;
    return true;
}

struct recount {
    struct table *table;
    uint32_t ordinal;
};

static void recount_holding(const struct holding *holding, void *argument)
{
    const struct recount *recount = argument;
    if (holding->device == recount->ordinal && holding->bytes)
        count_in(recount->table, holding, 1);
}

/* What a ledger does not tell its watcher shows in its totals. Returns false if the rows stay
 * wrong. */
static bool catch_up(struct holder_sampler *sampler, struct table *table,
                     const struct gpu_user *user)
{
    const struct ledger *ledger = user->process->ledger;
    const uint64_t *totals = ledger->devices[user->ordinal].usage.phase_bytes;
    if (!memcmp(table->phase_bytes, totals, sizeof table->phase_bytes))
        return true;
    if (!can_afford(sampler, table->listed_count + ITEM_WORK * ledger_item_count(ledger)))
        return false;
    for (size_t i = 0; i < table->listed_count; i++)
        set_sum(table, table->listed[i], (struct sum){0});
    ledger_visit(ledger, recount_holding, &(struct recount){table, user->ordinal});
    return true;
}

static struct table *table_of_user(struct holder_sampler *sampler, const struct gpu_user *user)
{
    return table_of(&sampler->processes[user->process->index], user->ordinal);
}

void holder_sampler_bookmark(struct holder_sampler *sampler, const struct replay_gpu *gpu,
                             size_t bookmark)
{
    while (sampler->moves.count <= gpu->index)
        *LIST_ADD(sampler->moves) = (struct gpu_moves){0};
    uint64_t move = ++sampler->moves.items[gpu->index].counts[bookmark];
    FOR_EACH (user, gpu->living) {
        struct table *table = table_of_user(sampler, user);
        bool is_known = !user->process->skipped && catch_up(sampler, table, user);
        table->bookmarks[bookmark] =
            (struct bookmark){sampler->replay->steps, move, table->version++, is_known};
    }
}

static void unlist_the_empty(struct table *table)
{
    size_t count = 0;
    for (size_t i = 0; i < table->listed_count; i++) {
        struct row *row = table->listed[i];
        row->is_listed = row->now.bytes || row->now.count;
        for (size_t bookmark = 0; !row->is_listed && bookmark < HOLDER_BOOKMARKS; bookmark++)
            row->is_listed = sum_at(table, row, bookmark).bytes;
        if (row->is_listed)
            table->listed[count++] = row;
    }
    table->listed_count = count;
}

static bool comes_before(const struct sampled_holder *a, const struct sampled_holder *b)
{
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes;
    return a->stack != b->stack ? a->stack < b->stack
                                : a->process == b->process && a->phase > b->phase;
}

/* `largest` has room for one more than it keeps. */
static void insert(holder_sample *largest, struct sampled_holder holder)
{
    size_t at = largest->count;
    for (; at && comes_before(&holder, &largest->items[at - 1]); at--)
        largest->items[at] = largest->items[at - 1];
    largest->items[at] = holder;
    largest->count += largest->count < SAMPLED_HOLDERS;
}

const holder_sample *holder_sampler_take(struct holder_sampler *sampler,
                                         const struct replay_gpu *gpu, size_t bookmark,
                                         uint64_t step)
{
    uint64_t move =
        gpu->index < sampler->moves.count ? sampler->moves.items[gpu->index].counts[bookmark] : 0;
    struct sampled_holder room[SAMPLED_HOLDERS + 1];
    holder_sample largest = {room, 0};
    FOR_EACH (user, gpu->users) {
        struct table *table = table_of_user(sampler, user);
        if (table->bookmarks[bookmark].step != step || table->bookmarks[bookmark].move != move)
            continue; /* it had gone, or had not come */
        if (!table->bookmarks[bookmark].is_known || !can_afford(sampler, 2 * table->listed_count))
            return NULL;
        unlist_the_empty(table);
        for (size_t i = 0; i < table->listed_count; i++) {
            const struct row *row = table->listed[i];
            struct sum sum = sum_at(table, row, bookmark);
            if (sum.bytes)
                insert(&largest,
                       (struct sampled_holder){user->process->original, row->key.stack,
                                               (enum phase)row->key.phase, sum.bytes, sum.count});
        }
    }
    holder_sample *sample = keep_zeroed(1, sizeof *sample);
    sample->count = largest.count;
    sample->items =
        memcpy(keep_zeroed(largest.count, sizeof *room), room, largest.count * sizeof *room);
    return sample;
}
