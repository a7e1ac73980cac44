/* Tallies each process's ledger by stack and phase. */
#include "analyzer/measure/holders.h"

#include <stdlib.h>

#include "common/base/hash.h"

struct tally {
    struct tally_row {
        struct tally_key {
            uint32_t stack, phase;
        } key;
        struct holder holder;
        UT_hash_handle hh;
    } * rows;
    uint32_t ordinal;
};

static void tally_holding(const struct holding *holding, void *argument)
{
    struct tally *tally = argument;
    if (holding->device != tally->ordinal || !holding->bytes)
        return;
    struct tally_key key = {holding->stack, holding->label.phase};
    struct tally_row *row;
    HASH_FIND(hh, tally->rows, &key, sizeof key, row);
    if (!row) {
        row = need(calloc(1, sizeof *row));
        *row = (struct tally_row){
            key, .holder = {.stack = key.stack, .label = holding->label, .first = holding->birth}};
        HASH_ADD(hh, tally->rows, key, sizeof key, row);
        need(row->hh.tbl);
    }
    struct holder *holder = &row->holder;
    holder->bytes += holding->bytes;
    holder->count++;
    holder->stranded_bytes += holding->stranded_bytes;
    holder->waves |= (uint64_t)1 << hash_mix(1, holding->birth.wave) % 64;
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

void holders_gather(struct gpu_snapshot *snapshot, const struct replay_gpu *gpu)
{
    for (size_t i = 0; i < gpu->users.count; i++) {
        const struct gpu_user *user = &gpu->users.items[i];
        if (user->process->is_gone)
            continue;
        snapshot->process_count++;
        struct tally tally = {.ordinal = user->ordinal};
        ledger_visit(user->process->ledger, tally_holding, &tally);
        for (struct tally_row *row = tally.rows; row; row = row->hh.next) {
            row->holder.process = snapshot->gpu->users.items[i].process;
            *LIST_ADD(snapshot->holders) = row->holder;
        }
        HASH_FREE_ALL(tally.rows);
    }
    LIST_SORT(snapshot->holders, largest_first);
    FOR_EACH (growth, snapshot->history.stages) {
        FOR_EACH (holder, snapshot->holders)
            growth->held_bytes += holder->label.stage == growth->stage ? holder->bytes : 0;
        keep_larger(&growth->peak_bytes, growth->held_bytes);
    }
}
