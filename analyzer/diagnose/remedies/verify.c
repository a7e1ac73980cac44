/* Searches by bisection, since a larger cut never needs more. */
#include "analyzer/diagnose/remedies/verify.h"

#include <math.h>

enum {
    BISECTIONS = 16,
    KEPT_RESULTS = 3,
};

#define LEAST_SHARE 1e-4

/* The other models of a pipeline have yet to see this input, and may grow with it too. */
static uint64_t other_models_bytes(const struct account *account, const struct edit *edit)
{
    const struct rounds *rounds = &account->evidence->work->rounds;
    double growth = account->forecast.growth * (1 - edit->item_cut) * (1 - edit->batch_cut);
    uint64_t bytes = 0;
    FOR_EACH (round, rounds->highest)
        if (round->site && round->model_class != rounds->now.model_class && !round->is_start_up &&
            rounds->now.site)
            keep_larger(&bytes, round->peak_bytes);
    return growth > 1 && !account->evidence->fraction_flag
               ? (uint64_t)fmin((double)bytes * growth, (double)RECORD_MAX_BYTES)
               : 0;
}

/* What the program keeps of its latest passes will grow with their inputs. */
static uint64_t results_bytes(const struct account *account, const struct edit *edit)
{
    double growth = account->forecast.growth * (1 - edit->item_cut) * (1 - edit->batch_cut);
    uint64_t bytes = 0;
    FOR_EACH (kept, account->evidence->work->kept)
        if ((phase_is_activations(kept->label.phase) || kept->label.phase == PHASE_UNKNOWN) &&
            !kept->is_set_up && !stage_is_start_up(kept->label.stage) &&
            (kept->rounds > 1 || (!evidence_role(account->evidence, kept->stack)->depth &&
                                  !kept_is_input(kept, &account->evidence->work->rounds))))
            bytes += kept->bytes / kept->rounds * smaller(kept->rounds, KEPT_RESULTS);
    return growth > 1 && !account->evidence->fraction_flag
               ? (uint64_t)fmin((double)bytes * (growth - 1),
                                (double)account_room_bytes(account) / 3)
               : 0;
}

/* An allocator wastes a share of the peak, and a smaller tensor may pin the segment of the largest.
 */
static uint64_t waste_bytes(const struct account *account, const struct peak *peak)
{
    if (!evidence_has_tensors(account->evidence))
        return peak->bytes / 8;
    return peak->bytes / (account->forecast.source == FORECAST_GUESSED ? 2 : 3) +
           smaller(peak->largest_bytes, peak->bytes - peak->largest_bytes) / 2;
}

/* Besides that waste, kernels want scratch memory, and only small tensors fit between others. */
static uint64_t missing_bytes(const struct account *account, struct edit edit, bool is_cautious)
{
    edit.growth = is_cautious ? account->forecast.growth : 0;
    struct peak peak = what_if(account->forecast.needs, &edit);
    if (is_cautious)
        keep_larger(&peak.bytes, other_models_bytes(account, &edit));
    uint64_t margin_bytes =
        account->evidence->spare_bytes + waste_bytes(account, &peak) +
        results_bytes(account, &edit) +
        smaller(128 * MIB, account->evidence->gpu->total_bytes / 100) +
        less_by(account->rows[ROW_STRANDED], account->pinned[ROW_WORK] / 2) / 4 * 3;
    return less_by(peak.bytes + (is_cautious ? margin_bytes : 0),
                   account_room_bytes(account) + edit.freed_bytes);
}

uint64_t verify_missing_bytes(const struct account *account, struct edit edit)
{
    return missing_bytes(account, edit, true);
}

uint64_t verify_saved_bytes(const struct account *account, struct edit edit)
{
    return less_by(account->forecast.peak.bytes, what_if(account->forecast.needs, &edit).bytes);
}

double verify_rounded(double share)
{
    double scale = share > 0 ? pow(10, ceil(-log10(share)) + 1) : 1;
    return floor(share * scale + 1e-9) / scale;
}

static double search(const struct account *account, struct edit *edit, double *cut,
                     bool is_cautious)
{
    double fits = LEAST_SHARE, fails = 1;
    *cut = 1 - fits;
    if (missing_bytes(account, *edit, is_cautious))
        return 0;
    for (int i = 0; i < BISECTIONS; i++) {
        double share = sqrt(fits * fails);
        *cut = 1 - share;
        *(missing_bytes(account, *edit, is_cautious) ? &fails : &fits) = share;
    }
    return fits;
}

/* With little room the fixed part of the margin would take it all, so it may cost only so much. The
 * work did fail, so some cut is needed whatever the sums say. */
double verify_largest_share(const struct account *account, struct edit *edit, double *cut)
{
    double cautious = search(account, edit, cut, true), bare = search(account, edit, cut, false);
    return verify_rounded(fmin(fmax(cautious, bare / 3), 0.75));
}
