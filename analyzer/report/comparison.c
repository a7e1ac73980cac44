/* Lines two post-mortems up, and picks the difference that matters. */
#include "analyzer/report/comparison.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/measure/stack_names.h"

#include "analyzer/base/kept_hash.h"

static const char *const side_names[] = {"A", "B"};

static int largest_first(const void *left, const void *right)
{
    const struct size_change *a = left, *b = right;
    int order = COMPARE(llabs(size_change_bytes(b)), llabs(size_change_bytes(a)));
    if (!order)
        order = COMPARE(b->bytes[SIDE_A], a->bytes[SIDE_A]);
    return order ? order : strcmp(a->title, b->title);
}

bool size_change_has_row(const struct size_change *change)
{
    return larger(change->bytes[SIDE_A], change->bytes[SIDE_B]) >= LEAST_ROW_BYTES;
}

bool size_change_is_notable(const struct size_change *change)
{
    return llabs(size_change_bytes(change)) >= LEAST_ROW_BYTES;
}

/* The terms are the series, and then this. */
enum {
    TERM_TOTAL = SERIES_COUNT,
    TERM_COUNT
};

static void sum_terms(struct size_change terms[TERM_COUNT], const struct postmortem *report,
                      enum side side)
{
    for (size_t i = 0; i < report->summary->gpus.count; i++) {
        const struct gpu_snapshot *gpu = report->gpus[i];
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            terms[phase].bytes[side] += gpu->usage.phase_bytes[phase];
        terms[SERIES_CACHED].bytes[side] += gpu->usage.cached_bytes;
        terms[SERIES_UNTRACKED].bytes[side] += gpu->untracked_bytes;
        terms[SERIES_OTHERS].bytes[side] += gpu->others_bytes;
        terms[SERIES_FREE].bytes[side] += gpu->free_bytes;
        terms[TERM_TOTAL].bytes[side] += gpu->total_bytes;
    }
}

/* Lines move between versions, so a holder is known by its phase and its function. */
static void compare_holders(struct comparison *comparison)
{
    struct row {
        struct size_change change;
        UT_hash_handle hh;
    } *rows = NULL, *row;
    for (int side = 0; side < SIDE_COUNT; side++) {
        const struct postmortem *report = comparison->sides[side];
        for (size_t i = 0; i < report->summary->gpus.count; i++) {
            FOR_EACH (holder, report->gpus[i]->holders) {
                const char *phase = phase_names[holder->label.phase];
                const char *name = stack_inner_name(holder->process, holder->stack);
                const char *key = format("%s %s", phase, name);
                HASH_FIND_STR(rows, key, row);
                if (!row) {
                    row = keep_zeroed(1, sizeof *row);
                    row->change = (struct size_change){phase, name, holder->label.phase, {0}};
                    HASH_ADD_KEYPTR(hh, rows, key, strlen(key), row);
                }
                row->change.bytes[side] += holder->bytes;
            }
        }
    }
    for (row = rows; row; row = row->hh.next)
        if (size_change_bytes(&row->change))
            *LIST_ADD(comparison->holders) = row->change;
    LIST_SORT(comparison->holders, largest_first);
}

/* The engine, the model and the GPUs are compared as settings too. */
static struct launch_config full_setup(const struct postmortem *report)
{
    struct launch_config setup = {0};
    if (report->setup.engine)
        launch_config_add(&setup, "engine", postmortem_engine(report), SOURCE_OBSERVED, "");
    if (*report->model.path)
        launch_config_add(&setup, "model", report->model.path, SOURCE_OBSERVED, "");
    if (report->focus)
        launch_config_add(&setup, "GPUs",
                          format("%zu x %s", report->summary->gpus.count, report->focus->gpu->name),
                          SOURCE_OBSERVED, "");
    FOR_EACH (setting, report->setup.settings)
        *LIST_ADD(setup.settings) = *setting;
    return setup;
}

static const struct launch_setting *setting_named(const struct launch_config *setup,
                                                  const char *name)
{
    FOR_EACH (setting, setup->settings)
        if (!strcmp(setting->name, name))
            return setting;
    return NULL;
}

/* 0.9 is 0.90; and an inferred fraction is good only to about 0.02. */
static bool is_same(const struct launch_setting *a, const struct launch_setting *b)
{
    char *a_rest, *b_rest;
    double gap = __builtin_fabs(strtod(a->value, &a_rest) - strtod(b->value, &b_rest));
    if (*a_rest || *b_rest || !*a->value || !*b->value)
        return !strcmp(a->value, b->value);
    return gap <= (a->source == SOURCE_INFERRED || b->source == SOURCE_INFERRED ? 0.021 : 0);
}

/* What is only inferred is an effect of something else. A default is a difference only beside
 * another value that was seen. */
static bool was_had(const struct launch_setting *setting, const struct launch_setting *other)
{
    return setting && setting->source != SOURCE_INFERRED &&
           (!setting->is_default || (other && other->source != SOURCE_INFERRED));
}

static void compare_settings(struct comparison *comparison)
{
    struct launch_config a = full_setup(comparison->sides[SIDE_A]),
                         b = full_setup(comparison->sides[SIDE_B]);
    FOR_EACH (setting, a.settings) {
        const struct launch_setting *other = setting_named(&b, setting->name);
        if ((!other || !is_same(setting, other)) &&
            (was_had(setting, other) || was_had(other, setting)))
            *LIST_ADD(comparison->settings) =
                (struct setting_change){setting->name, {setting, other}};
    }
    FOR_EACH (setting, b.settings)
        if (!setting_named(&a, setting->name) && was_had(setting, NULL))
            *LIST_ADD(comparison->settings) =
                (struct setting_change){setting->name, {NULL, setting}};
}

const char *setting_change_text(const struct launch_setting *setting)
{
    if (!setting)
        return "not seen";
    return format("%s%s", *setting->value ? setting->value : "on",
                  setting->source == SOURCE_INFERRED ? " (inferred)" : "");
}

/* That one engine lacks another's setting explains nothing. */
static bool bears_on(const struct comparison *comparison, const struct setting_change *change,
                     int term)
{
    if (!change->sides[SIDE_B] && change->sides[SIDE_A]->known &&
        comparison->sides[SIDE_A]->setup.engine != comparison->sides[SIDE_B]->setup.engine)
        return false;
    const struct launch_setting *setting = change->sides[change->sides[SIDE_B] ? SIDE_B : SIDE_A];
    if (term >= PHASE_COUNT)
        return term == SERIES_CACHED && !strcmp(change->name, "expandable_segments");
    enum phase phase = phase_is_weights(term) ? PHASE_WEIGHTS : term;
    return setting->known ? setting->known->affects >> phase & 1
                          : phase == PHASE_WEIGHTS && !strcmp(change->name, "model");
}

/* `terms` has a bit for each. */
static void name_settings_of(struct comparison *comparison, uint64_t terms)
{
    FOR_EACH (change, comparison->settings) {
        bool bears = false;
        for (int term = 0; term < TERM_COUNT; term++)
            bears |= terms >> term & 1 && bears_on(comparison, change, term);
        if (bears)
            *LIST_ADD(comparison->evidence) = format("%s is %s in A, and %s in B.", change->name,
                                                     setting_change_text(change->sides[SIDE_A]),
                                                     setting_change_text(change->sides[SIDE_B]));
    }
}

static void name_settings(struct comparison *comparison, int term)
{
    name_settings_of(comparison, (uint64_t)1 << term);
}

/* What the engine measured before it sized its KV cache, or 0 if it measured nothing. */
static uint64_t start_up_peak_bytes(const struct postmortem *report)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < report->summary->gpus.count; i++)
        FOR_EACH (growth, report->gpus[i]->stages.all)
            if (growth->stage == STAGE_PROFILE)
                bytes += less_by(growth->peak_bytes, growth->peak_phase_bytes[PHASE_KV_CACHE]);
    return bytes;
}

/* The cache gets what the start-up peak leaves. `side` has the smaller one, by `bytes`. */
static void explain_cache(struct comparison *comparison, enum side side, uint64_t bytes)
{
    uint64_t peak_bytes = start_up_peak_bytes(comparison->sides[side]),
             other_bytes = start_up_peak_bytes(comparison->sides[!side]);
    uint64_t terms = (uint64_t)1 << PHASE_KV_CACHE;
    if (other_bytes && less_by(peak_bytes, other_bytes) > bytes / 10) {
        *LIST_ADD(comparison->evidence) = format(
            "%s's start-up peak is %s higher, %s against %s, which leaves less for its KV cache.",
            side_names[side], BYTES(peak_bytes - other_bytes),
            BYTES_BESIDE(peak_bytes, other_bytes), BYTES_BESIDE(other_bytes, peak_bytes));
        terms |= 1U << PHASE_WEIGHTS | 1U << PHASE_CUDA_GRAPHS | 1U << PHASE_LLM_ACTIVATIONS |
                 1U << PHASE_VISION_ACTIVATIONS;
    }
    name_settings_of(comparison, terms);
}

/* What a side held of a term, with the allocation that it was refused. */
static uint64_t wanted_bytes(const struct comparison *comparison, const struct size_change *terms,
                             int term, enum side side)
{
    const struct failure *failure = comparison->sides[side]->shown_failure;
    bool is_refused =
        failure && failure->label.phase == term && !memory_is_on_host(failure->memory);
    return terms[term].bytes[side] + (is_refused ? smaller(failure->bytes, RECORD_MAX_BYTES) : 0);
}

/* The most that a side ever held of a term. Its moment may have missed a passing peak. */
static uint64_t most_held_bytes(const struct comparison *comparison,
                                const struct size_change *terms, int term, enum side side)
{
    uint64_t bytes = 0;
    FOR_EACH (gpu, comparison->sides[side]->summary->gpus)
        bytes += term < PHASE_COUNT && !phase_is_weights(term) ? gpu->peak_phase_bytes[term] : 0;
    return larger(bytes, terms[term].bytes[side]);
}

static bool has_run_short(const struct postmortem *report)
{
    return report->outcome == OUTCOME_OOM || report->outcome == OUTCOME_REFUSED;
}

static const char *noun_of(int term)
{
    char phrase[32];
    if (term < PHASE_COUNT && term != PHASE_UNKNOWN)
        return format("%s", phase_phrase(term, phrase) + strlen(" of "));
    return term == SERIES_CACHED      ? "unused cache"
           : term == SERIES_UNTRACKED ? "untracked memory"
           : term == SERIES_OTHERS    ? "other processes' memory"
                                      : "memory of unknown phase";
}

struct lead {
    int term;       /* or -1 */
    enum side side; /* that has more of it */
    uint64_t bytes; /* by how much */
};

/* If only one side ran short, what counts is what that side has more of: having died early, it has
 * less of much else. */
static void try_as_lead(const struct comparison *comparison, const struct size_change *terms,
                        int term, struct lead *lead)
{
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        bool is_short = has_run_short(comparison->sides[side]),
             is_other_short = has_run_short(comparison->sides[!side]);
        if (is_other_short && !is_short)
            continue;
        uint64_t other_bytes = is_short == is_other_short
                                   ? wanted_bytes(comparison, terms, term, !side)
                                   : most_held_bytes(comparison, terms, term, !side);
        uint64_t bytes = less_by(wanted_bytes(comparison, terms, term, side), other_bytes);
        if (bytes > lead->bytes)
            *lead = (struct lead){term, side, bytes};
    }
}

/* The terms in which a report's own cause would show, as bits. */
static uint64_t terms_of_cause(const struct postmortem *report)
{
    const char *id = report->findings.items[0].id;
    uint64_t terms = 0;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        bool is_its_own =
            text_matches("duplicate-model|wide-weights|load-peak", id) ? phase_is_weights(phase)
            : text_matches("no-headroom|context-too-long", id)         ? phase == PHASE_KV_CACHE
            : text_matches("training-state", id)
                ? phase == PHASE_GRADIENTS || phase == PHASE_OPTIMIZER_STATE
            : text_matches("*-spike|leak|large-request|quadratic-attention|autograd-enabled", id)
                ? phase_is_activations(phase) || phase == PHASE_UNKNOWN
                : false;
        terms |= (uint64_t)is_its_own << phase;
    }
    if (text_matches("other-process|stray-context|untracked-growth", id))
        terms = (uint64_t)1 << SERIES_OTHERS | (uint64_t)1 << SERIES_UNTRACKED;
    return !strcmp(id, "fragmentation") ? (uint64_t)1 << SERIES_CACHED : terms;
}

/* A larger difference elsewhere may be harmless, or an effect. So where the side that ran short has
 * more of what its own report blames, and by enough, that leads. */
static struct lead find_lead(const struct comparison *comparison, const struct size_change *terms,
                             const struct postmortem *blaming)
{
    const uint64_t *totals = terms[TERM_TOTAL].bytes;
    uint64_t least_bytes = smaller(totals[SIDE_A], totals[SIDE_B]) / 100,
             blamed = blaming ? terms_of_cause(blaming) : 0;
    struct lead lead = {.term = -1,
                        .bytes = larger(least_bytes, blaming ? blaming->deficit.least_bytes : 0)};
    for (int term = 0; term < SERIES_FREE; term++)
        if (blamed >> term & 1)
            try_as_lead(comparison, terms, term, &lead);
    if (lead.term >= 0)
        return lead;
    lead.bytes = least_bytes;
    for (int term = 0; term < SERIES_FREE; term++)
        if (term != SERIES_CACHED) /* whatever grows leaves cache behind it */
            try_as_lead(comparison, terms, term, &lead);
    if (lead.term < 0)
        try_as_lead(comparison, terms, SERIES_CACHED, &lead);
    return lead;
}

static void choose_lead(struct comparison *comparison, const struct size_change *terms)
{
    bool is_one_short =
        has_run_short(comparison->sides[SIDE_A]) != has_run_short(comparison->sides[SIDE_B]);
    enum side short_side = has_run_short(comparison->sides[SIDE_B]);
    const uint64_t *totals = terms[TERM_TOTAL].bytes;
    const struct postmortem *report = comparison->sides[short_side];
    const struct postmortem *blaming = is_one_short && report->has_cause ? report : NULL;
    struct lead lead = find_lead(comparison, terms, blaming);
    const char *opening =
        is_one_short ? format("Only %s ran short of memory. ", side_names[short_side]) : "";
    /* A refusal is over the budget, so what it happened to hold matters only if that is a lot. */
    bool is_refusal = is_one_short && comparison->sides[short_side]->outcome == OUTCOME_REFUSED &&
                      lead.bytes < totals[short_side] / 20;
    if (blaming && !strcmp(postmortem_lead_id(blaming), "memory-limit")) {
        comparison->summary = format("%sA limit refused it, though its GPU had room.", opening);
    } else if (is_one_short && less_by(totals[!short_side], totals[short_side]) > lead.bytes) {
        comparison->lead = terms[TERM_TOTAL].name;
        comparison->summary = format("%sIt has %s less GPU memory: %s against %s.", opening,
                                     BYTES(totals[!short_side] - totals[short_side]),
                                     BYTES(totals[short_side]), BYTES(totals[!short_side]));
    } else if (is_refusal) {
        comparison->lead = terms[PHASE_KV_CACHE].name;
        comparison->summary =
            format("%sIt had no room for its KV cache. That of %s takes %s.", opening,
                   side_names[!short_side], BYTES(terms[PHASE_KV_CACHE].bytes[!short_side]));
        name_settings(comparison, PHASE_KV_CACHE);
    } else if (lead.term >= 0) {
        uint64_t bytes = wanted_bytes(comparison, terms, lead.term, lead.side);
        comparison->lead = terms[lead.term].name;
        comparison->summary =
            format("%sThe difference is in %s: %s %s %s more, %s against %s.", opening,
                   noun_of(lead.term), side_names[lead.side],
                   bytes > terms[lead.term].bytes[lead.side] ? "needed at least" : "has",
                   BYTES(lead.bytes), BYTES(bytes), BYTES(bytes - lead.bytes));
        if (lead.term == PHASE_KV_CACHE)
            explain_cache(comparison, !lead.side, lead.bytes);
        else
            name_settings(comparison, lead.term);
    } else {
        comparison->summary =
            is_one_short
                ? format(
                      "%sIt needed no more of anything than the other, to within 1%% of the GPU.",
                      opening)
                : "They use the same memory, to within 1% of the GPU in each phase.";
        if (is_one_short) {
            name_settings(comparison, PHASE_KV_CACHE);
            name_settings(comparison, SERIES_CACHED);
        }
    }
    if (is_one_short && report->findings.count)
        *LIST_ADD(comparison->evidence) =
            format("%s's own report: %s [%s]", side_names[short_side],
                   report->findings.items[0].summary, report->findings.items[0].id);
}

static bool knows_others(const struct postmortem *report)
{
    for (size_t i = 0; i < report->summary->gpus.count; i++)
        if (report->gpus[i]->others_view != OTHERS_KNOWN)
            return false;
    return true;
}

static void merge_term(struct size_change *into, struct size_change *from)
{
    for (int side = 0; side < SIDE_COUNT; side++) {
        into->bytes[side] += from->bytes[side];
        from->bytes[side] = 0;
    }
}

struct comparison comparison_make(const struct postmortem *a, const struct postmortem *b)
{
    struct comparison comparison = {.sides = {a, b}};
    bool both_know_others = knows_others(a) && knows_others(b);
    struct size_change terms[TERM_COUNT] = {[TERM_TOTAL] = {"total", "Total", SERIES_FREE, {0}}};
    for (enum series series = 0; series < SERIES_COUNT; series++)
        terms[series] = (struct size_change){
            series_name(series), series_title(series, both_know_others), series, {0}};
    sum_terms(terms, a, SIDE_A);
    sum_terms(terms, b, SIDE_B);

    /* What only one side could tell apart is no difference. */
    if (!both_know_others)
        merge_term(&terms[SERIES_UNTRACKED], &terms[SERIES_OTHERS]);
    if (llabs(size_change_bytes(&terms[PHASE_WEIGHTS])) >
        (long long)(terms[TERM_TOTAL].bytes[SIDE_A] / 100)) {
        merge_term(&terms[PHASE_WEIGHTS], &terms[PHASE_LLM_WEIGHTS]);
        merge_term(&terms[PHASE_WEIGHTS], &terms[PHASE_VISION_WEIGHTS]);
    }

    compare_holders(&comparison);
    compare_settings(&comparison);
    choose_lead(&comparison, terms);
    for (int term = 0; term < TERM_COUNT; term++) {
        if (term == SERIES_FREE)
            LIST_SORT(comparison.terms, largest_first);
        if (terms[term].bytes[SIDE_A] || terms[term].bytes[SIDE_B] || term >= SERIES_FREE)
            *LIST_ADD(comparison.terms) = terms[term];
    }
    return comparison;
}
