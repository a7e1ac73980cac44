/* An engine can fall short in two ways: a pass finds no room, or the KV cache holds no request. */
#include "analyzer/fit/margin.h"

#include <string.h>

#include "analyzer/fit/engine_log.h"
#include "analyzer/measure/tightest.h"
#include "common/base/text.h"
#include "common/engines/engines.h"

/* docs/development/fit.md says where these come from. */
enum {
    MEASURED_MIB = 300,
    UNMEASURED_MIB = 512,
    GUESSED_CONTEXT_MIB = 128,
    NOMINAL_PERCENT = 9,
    WIDE_MIB = 300, /* at 32 bits the layers set the peak, and compiled ones take more */
    MEASURED_RANKS_MIB = 300,
    UNMEASURED_RANKS_MIB = 1024,
    UNMEASURED_GRAPHS_MIB = 768,
    AFTER_SIZING_MIB = 256, /* for an engine that has measured the card itself, once warmed up */
    DOUBT_MIB = 64,         /* more for it, for each thing that was not measured */
    WASTE_PARTS = 6,        /* an allocator may waste one of so many, of what a pass holds */
};

static bool measurement_of(const struct question *question, const struct postmortem *report,
                           struct measurement *measurement)
{
    return report && report->setup.engine &&
           cards_measurement(&question->card, report->setup.engine->folder, report->setup.version,
                             measurement);
}

static bool has_graphs(const struct postmortem *report)
{
    FOR_EACH (gpu, report->summary->gpus)
        if (gpu->peak_phase_bytes[PHASE_CUDA_GRAPHS])
            return true;
    return false;
}

uint64_t margin_error_bytes(const struct question *question, const struct postmortem *report,
                            const char **reason)
{
    const struct card *card = &question->card;
    struct measurement measurement = {0};
    bool is_in_table = measurement_of(question, report, &measurement);
    bool has_ranks = report && report->summary->gpus.count > 1;
    uint64_t mib = measurement.is_of_this_card ? MEASURED_MIB : UNMEASURED_MIB;
    mib += card->is_context_guessed ? GUESSED_CONTEXT_MIB : 0;
    mib += card->is_size_nominal ? card->total_bytes / MIB * NOMINAL_PERCENT / 100 : 0;
    const char *type = report ? launch_config_value(&report->setup, ROLE_DTYPE) : NULL;
    bool is_wide = launch_config_is_wide(type);
    mib += is_wide ? WIDE_MIB : 0;
    if (has_ranks)
        mib += measurement.is_of_this_card && !card->are_ranks_guessed ? MEASURED_RANKS_MIB
                                                                       : UNMEASURED_RANKS_MIB;
    if (report && !is_in_table && has_graphs(report))
        mib += UNMEASURED_GRAPHS_MIB;
    const char *engine =
        report && report->setup.engine ? postmortem_engine(report) : "this program";
    *reason =
        card->is_size_nominal
            ? "a card has up to 9% less than the GB in its name; give its name, or its size in GiB"
        : !card->name ? "only the card's size is known"
        : !measurement.is_of_this_card
            ? format("no run of %s on a real %s was measured", engine, card->name)
        : is_wide   ? "compiled layers take more at 32 bits"
        : has_ranks ? "what ranks take to talk to each other varies"
                    : NULL;
    return mib * MIB;
}

static uint64_t error_after_sizing(const struct question *question, const struct postmortem *report)
{
    struct measurement measurement = {0};
    measurement_of(question, report, &measurement);
    uint64_t doubts = !measurement.is_of_this_card + question->card.is_context_guessed;
    return (AFTER_SIZING_MIB + doubts * DOUBT_MIB) * MIB;
}

static uint64_t work_bytes_of(const struct usage *usage)
{
    uint64_t bytes = usage->phase_bytes[PHASE_UNKNOWN];
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        bytes += phase_is_activations(phase) ? usage->phase_bytes[phase] : 0;
    return bytes;
}

/* A real card's graphs may take more than was simulated, and the margin allows for that. */
static uint64_t kept_back_bytes(const struct dry_run *run, const struct postmortem *report)
{
    struct measurement measurement = {0};
    measurement_of(run->question, report, &measurement);
    if (launch_config_has_growing_cache(&report->setup))
        return report->setup.engine->reserve_mib * MIB;
    return launch_config_state(&report->setup, ROLE_NO_GRAPHS) == SWITCH_ON
               ? 0
               : measurement.graph_doubt_bytes;
}

struct margin margin_of_work(const struct dry_run *run, const struct postmortem *report,
                             uint64_t since_us)
{
    const char *reason;
    const struct replay *replay = report->summary->replay;
    struct tightest tightest = {.since_us = since_us};
    replay_repeat(replay, (observer_list){(struct observer[]){tightest_observer(&tightest)}, 1});
    struct margin margin = {
        INT64_MAX, .error_bytes = launch_config_has_growing_cache(&report->setup) && since_us
                                      ? error_after_sizing(run->question, report)
                                      : margin_error_bytes(run->question, report, &reason)};
    FOR_EACH (gpu, tightest.gpus) {
        uint64_t total_bytes = replay->gpus.items[gpu - tightest.gpus.items]->total_bytes;
        int64_t room = (int64_t)total_bytes -
                       (int64_t)larger(gpu->beyond_bytes, run->context_bytes) -
                       (int64_t)kept_back_bytes(run, report);
        uint64_t work_bytes = work_bytes_of(&gpu->usage);
        int64_t free_bytes = room - (int64_t)gpu->held_bytes;
        int64_t bytes = room - (int64_t)(usage_in_use(&gpu->usage) + work_bytes / WASTE_PARTS);
        bytes = bytes > free_bytes ? bytes : free_bytes;
        margin.counts_on_cache |= free_bytes < (int64_t)margin.error_bytes &&
                                  !launch_config_has_growing_cache(&report->setup);
        if (bytes < margin.bytes) {
            margin.bytes = bytes;
            margin.work_bytes = work_bytes;
        }
    }
    return margin;
}

static bool chooses_its_context(const struct question *question, const struct engine *engine)
{
    const struct engine_setting *setting = NULL;
    bool chooses = false;
    FOR_EACH (word, question->command) {
        size_t length = strcspn(*word, "=");
        bool is_flag = text_matches("--*", *word);
        setting = is_flag ? engine_find(engine, *word, length) : setting;
        if (setting && engine_setting_has_role(setting, ROLE_CONTEXT_TOKENS))
            chooses = text_matches("auto|-1|*=auto|*=-1", *word);
        setting = is_flag ? setting : NULL;
    }
    return chooses;
}

/* Returns false if a smaller card would not keep the engine from starting for its cache's sake. */
static bool find_cache_slack(const struct dry_run *run, const struct postmortem *report,
                             int64_t *bytes)
{
    const struct launch_config *setup = &report->setup;
    if (!setup->engine || !engine_has_trait(setup->engine, TRAIT_CACHE_HOLDS_CONTEXT) ||
        !launch_config_setting(setup, ROLE_MEMORY_FRACTION) ||
        launch_config_value(setup, ROLE_CACHE_BYTES) ||
        launch_config_value(setup, ROLE_CACHE_BLOCKS) ||
        chooses_its_context(run->question, setup->engine))
        return false;
    uint64_t cache_bytes = observed_count(&setup->observed, FACT_CACHE_BYTES),
             request_bytes = observed_count(&setup->observed, FACT_REQUEST_CACHE_BYTES);
    double requests = engine_log_number(dry_run_log_path(run), setup->engine->logs_requests);
    if (!cache_bytes)
        cache_bytes = report->focus->usage.phase_bytes[PHASE_KV_CACHE];
    if (!request_bytes && requests > 0)
        request_bytes = (uint64_t)((double)cache_bytes / requests);
    *bytes = (int64_t)less_by(cache_bytes, request_bytes);
    return cache_bytes;
}

/* An engine whose cache grows fits its own warm-up to whatever card it finds. */
struct margin margin_of_run(const struct dry_run *run, const struct postmortem *report)
{
    const char *reason;
    struct margin work = margin_of_work(
        run, report, launch_config_has_growing_cache(&report->setup) ? run->ready_us : 0);
    struct margin cache = {.error_bytes = margin_error_bytes(run->question, report, &reason),
                           .is_of_cache = true,
                           .counts_on_cache = work.counts_on_cache};
    if (launch_config_has_growing_cache(&report->setup) && !run->ready_us)
        work.bytes = INT64_MAX;
    bool is_cache_tighter =
        find_cache_slack(run, report, &cache.bytes) &&
        cache.bytes - (int64_t)cache.error_bytes < work.bytes - (int64_t)work.error_bytes;
    return is_cache_tighter         ? cache
           : work.bytes < INT64_MAX ? work
                                    : margin_of_work(run, report, 0);
}
