/* Sums each process's ledger by stack and phase. */
#include "analyzer/measure/holders.h"

#include <stdlib.h>

#include "common/base/hash.h"

enum {
    MANY_WAVES = 7
};

struct holder_table {
    struct holder_row {
        struct holder_key {
            uint32_t stack, phase;
        } key;
        struct holder holder;
        UT_hash_handle hh;
    } * rows;
    uint32_t ordinal;
};

uint64_t birth_wave_bit(struct birth birth)
{
    return (uint64_t)1 << hash_mix(1, birth.wave) % 64;
}

bool waves_are_many(uint64_t waves, struct label label)
{
    return !stage_is_start_up(label.stage) && __builtin_popcountll(waves) >= MANY_WAVES;
}

static void add_holding(const struct holding *holding, void *argument)
{
    struct holder_table *table = argument;
    if (holding->device != table->ordinal || !holding->bytes)
        return;
    struct holder_key key = {holding->stack, holding->label.phase};
    struct holder_row *row;
    HASH_FIND(hh, table->rows, &key, sizeof key, row);
    if (!row) {
        row = need(calloc(1, sizeof *row));
        *row = (struct holder_row){
            key, .holder = {.stack = key.stack, .label = holding->label, .first = holding->birth}};
        HASH_ADD(hh, table->rows, key, sizeof key, row);
        need(row->hh.tbl);
    }
    struct holder *holder = &row->holder;
    holder->bytes += holding->bytes;
    holder->count++;
    holder->stranded_bytes += holding->stranded_bytes;
    holder->waves |= birth_wave_bit(holding->birth);
    /* What a state restores has its true times, but steps in no order. */
    holder->first.step = smaller(holder->first.step, holding->birth.step);
    holder->first.time_us = smaller(holder->first.time_us, holding->birth.time_us);
    keep_larger(&holder->last.step, holding->birth.step);
    keep_larger(&holder->last.time_us, holding->birth.time_us);
}

static int largest_first(const void *left, const void *right)
{
    const struct holder *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->stack, b->stack);
}

holder_list holders_gather(const struct replay_gpu *gpu)
{
    holder_list holders = {0};
    FOR_EACH (user, gpu->users) {
        if (user->process->is_gone)
            continue;
        struct holder_table table = {.ordinal = user->ordinal};
        ledger_visit(user->process->ledger, add_holding, &table);
        for (struct holder_row *row = table.rows; row; row = row->hh.next) {
            row->holder.process = user->process->original;
            *LIST_ADD(holders) = row->holder;
        }
        HASH_FREE_ALL(table.rows);
    }
    LIST_SORT(holders, largest_first);
    return holders;
}
