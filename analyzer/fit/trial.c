/* A run that fails for memory does not fit. One that succeeds fits only with its error to spare. */
#include "analyzer/fit/trial.h"

#include <string.h>

#include "analyzer/fit/engine_log.h"
#include "analyzer/fit/largest.h"
#include "analyzer/fit/requests.h"

enum {
    LEAST_WORDS = 32,
    AMPLE_BYTES = 2048 * MIB, /* of margin, which no allocator wastes */
};

#define SAY(trial, ...) (*LIST_ADD((trial)->answer.sentences) = format(__VA_ARGS__))

struct asking {
    const char *answered; /* the inputs, in words; or NULL */
    const char *refusal;  /* a clause, or NULL */
    struct largest largest;
};

static const char *gpus_in_words(const struct question *question)
{
    size_t count = question->gpus.count;
    const char *name = question->card.name ? question->card.name
                                           : format("GPU%s of %s", count > 1 ? "s" : "",
                                                    BYTES(question->gpus.items[0].total_bytes));
    return count == 1 ? format("one %s", name)
                      : format(question->card.name ? "%zu x %s" : "%zu %s", count, name);
}

/* Not every engine tries a full batch as it starts. A prompt is halved until the context holds it;
 * a model that takes none, such as one for embeddings, has only started. */
static void ask_text(struct dry_run *run, struct pass_input text, struct asking *asking)
{
    for (; text.tokens >= LEAST_WORDS && !run->trouble; text.tokens /= 2)
        if (dry_run_ask(run, &text).answer == ANSWERED) {
            asking->answered = requests_describe(&text);
            return;
        }
}

static struct asking ask_all(struct dry_run *run)
{
    const struct question *question = run->question;
    struct asking asking = {0};
    struct pass_input shape = {question->largest, 1, .width = 1280,
                               .height = question->largest == INPUT_VIDEO ? 720 : 960};
    struct pass_input text = {INPUT_TEXT, 1, .tokens = question->server->dry_run_words};
    FOR_EACH (input, question->inputs)
        text.tokens = input->kind == INPUT_TEXT ? larger(input->tokens, text.tokens) : text.tokens;
    ask_text(run, text, &asking);
    FOR_EACH (input, question->inputs) {
        shape = input->kind == question->largest ? *input : shape;
        if (input->kind == INPUT_TEXT || input->kind == question->largest || run->trouble)
            continue;
        const char *words = requests_describe(input);
        warn("sending %s", words);
        struct response response = dry_run_ask_until_steady(run, input);
        if (response.answer == REFUSED)
            asking.refusal = format("it refused %s: %s", words, response.complaint);
        else
            asking.answered = asking.answered ? format("%s and %s", asking.answered, words) : words;
    }
    if (question->largest && !run->trouble)
        asking.largest = largest_find(run, shape);
    return asking;
}

static void tell_error(struct trial *trial)
{
    const char *reason;
    margin_error_bytes(trial->run.question, trial->report, &reason);
    SAY(trial, "A real card may differ by %s%s%s.", BYTES(trial->answer.error_bytes),
        reason ? ", since " : "", reason ? reason : "");
}

static void tell_figures(struct trial *trial)
{
    const struct postmortem *report = trial->report;
    const struct engine *engine = report->setup.engine;
    struct fit_answer *answer = &trial->answer;
    uint64_t held_bytes = 0;
    for (size_t i = 0; i < report->summary->gpus.count; i++) {
        keep_larger(&answer->weights_bytes, usage_weights(&report->gpus[i]->usage));
        held_bytes += usage_weights(&report->gpus[i]->usage);
    }
    if (observed_count(&report->setup.observed, FACT_WEIGHTS_BYTES))
        answer->weights_bytes = observed_count(&report->setup.observed, FACT_WEIGHTS_BYTES);
    else if (report->failure && report->failure->label.stage == STAGE_LOAD &&
             phase_is_weights(report->failure->label.phase))
        answer->weights_bytes = 0;
    if (answer->verdict == VERDICT_DOES_NOT_FIT || !answer->weights_bytes)
        return;
    answer->cache_tokens = (uint64_t)engine_log_number(dry_run_log_path(&trial->run),
                                                       engine ? engine->logs_cache_tokens : NULL);
    SAY(trial, "The weights take %s%s%s.", BYTES(answer->weights_bytes),
        report->summary->gpus.count > 1 ? " of a GPU" : "",
        answer->cache_tokens ? format(", and the KV cache holds %llu tokens",
                                      (unsigned long long)answer->cache_tokens)
                             : "");
    if (report->setup.has_fitted && held_bytes < report->model.weight_bytes / 10 * 8)
        SAY(trial, "The engine left the rest of the model's %s on the CPU, which is much slower.",
            BYTES(report->model.weight_bytes));
}

static void tell_largest(struct trial *trial, const struct largest *largest)
{
    const char *words = requests_describe(&largest->input);
    trial->answer.largest = largest->input;
    trial->answer.is_largest_capped = largest->limit != LIMIT_MEMORY;
    if (largest->limit == LIMIT_MEMORY)
        SAY(trial, "%s largest input that is safe is %s. Memory is the limit.",
            trial->answer.verdict == VERDICT_FITS ? "The" : "If it starts, the", words);
    else if (largest->limit == LIMIT_CAP)
        SAY(trial,
            "The engine's own cap is the limit, not memory: it cuts any larger input down to about "
            "%s.",
            words);
    else if (largest->limit == LIMIT_SCALE)
        SAY(trial,
            "The engine's own cap is the limit, not memory: it scales every input to one size. The "
            "largest that was tried is %s.",
            words);
    else if (largest->limit == LIMIT_REFUSAL)
        SAY(trial,
            "The engine's own limit comes before memory's: it takes %s, and refuses more: %s",
            words, largest->complaint);
    else
        SAY(trial, "Memory is no limit up to %s, which is the most that was tried.", words);
}

static void tell_lack(struct trial *trial)
{
    uint64_t bytes =
        larger(trial->report->deficit.likely_bytes, trial->report->deficit.least_bytes);
    trial->answer.verdict = VERDICT_DOES_NOT_FIT;
    trial->answer.has_margin = bytes;
    trial->answer.margin_bytes = -(int64_t)smaller(bytes, INT64_MAX);
    SAY(trial, "Does not fit on %s%s.", gpus_in_words(trial->run.question),
        bytes ? format(": it lacks about %s", BYTES(bytes)) : "");
}

static const char *ending_in_words(const struct launch_summary *summary)
{
    return summary->signal ? format("it was killed by signal %d", summary->signal)
                           : format("it ended with status %d", summary->exit_status);
}

/* A script that ends well may not have done its work. Returns NULL if nothing suggests that. */
static const char *why_script_fell_short(const struct launch_summary *summary)
{
    if (summary->outcome != OUTCOME_OK)
        return format("%s, for another reason than the GPU's memory", ending_in_words(summary));
    FOR_EACH (process, summary->replay->processes) {
        enum outcome outcome = summary_process_outcome(summary, process->trace);
        if (process->ledger->counts.peak_bytes && outcome != OUTCOME_OK)
            return format("a process that used the GPU %s",
                          outcome == OUTCOME_FAILED ? "failed" : "crashed, or had not finished");
    }
    return NULL;
}

static const char *why_unsettled(const struct trial *trial, const struct asking *asking)
{
    const struct postmortem *report = trial->report;
    const struct question *question = trial->run.question;
    const char *trouble = trial->run.trouble;
    if (!trouble && !question->server && report)
        trouble = why_script_fell_short(report->summary);
    if (!trouble && (!report || !report->focus))
        trouble = "it ended without using a GPU";
    if (trouble) {
        const char *line = engine_log_error(dry_run_log_path(&trial->run));
        return format("%s.%s%s", trouble, *line ? " Its log says: " : "", line);
    }
    if (!report->summary->is_complete)
        return "its trace is incomplete.";
    if (!question->server && report->summary->failures.other_count)
        return "it ran out of memory and went on, perhaps without that part of its work.";
    if (asking->refusal)
        return asking->refusal;
    if (question->largest && !asking->largest.input.kind)
        return format("not even the smallest %s %s", input_kind_names[question->largest],
                      asking->largest.limit == LIMIT_REFUSAL
                          ? format("is taken: %s", asking->largest.complaint)
                          : "leaves the error to spare.");
    return question->doubt ? format("%s.", question->doubt) : NULL;
}

static bool lacked_memory(const struct postmortem *report)
{
    return report && ((report->failure && !memory_is_on_host(report->failure->memory)) ||
                      report->outcome == OUTCOME_REFUSED);
}

/* Whether the cache can be reused shows only on a GPU that is smaller by the error. */
static bool survives_error(const struct question *question, struct margin margin)
{
    if (!margin.counts_on_cache || question->largest ||
        margin.bytes - (int64_t)margin.error_bytes > (int64_t)AMPLE_BYTES)
        return true;
    warn("that was close; trying a GPU that is smaller by the error");
    struct dry_run run = dry_run_start(question, margin.error_bytes);
    if (run.ready_us && !run.trouble)
        ask_all(&run);
    simulation_stop();
    return !run.trouble && !lacked_memory(dry_run_report(&run, 0));
}

static void tell_margin(struct trial *trial, const struct asking *asking)
{
    const struct question *question = trial->run.question;
    struct fit_answer *answer = &trial->answer;
    struct margin margin = margin_of_run(&trial->run, trial->report);
    if (question->largest && !margin.is_of_cache)
        margin = asking->largest.margin;
    if (margin_is_clear(margin) && !survives_error(question, margin))
        margin.bytes = (int64_t)margin.error_bytes - (int64_t)MIB;
    answer->has_margin = true;
    answer->margin_bytes = margin.bytes > 0 ? margin.bytes : 0;
    answer->error_bytes = margin.error_bytes;
    answer->verdict = margin_is_clear(margin) ? VERDICT_FITS : VERDICT_UNKNOWN;
    const char *spare = format(
        "%s to spare%s", answer->margin_bytes ? BYTES((uint64_t)answer->margin_bytes) : "nothing",
        margin.is_of_cache ? " beyond the KV cache of one longest request" : "");
    if (margin_is_clear(margin))
        SAY(trial, "Fits on %s, with %s.", gpus_in_words(question), spare);
    else
        SAY(trial, "Cannot tell whether it fits on %s: it ran with %s, which is within the error.",
            gpus_in_words(question), spare);
    if (question->largest)
        tell_largest(trial, &asking->largest);
    else if (question->server)
        SAY(trial, "It started, %s.",
            asking->answered ? format("and answered %s", asking->answered)
                             : "but took no prompt, so only its start-up was tried");
}

struct trial trial_make(const struct question *question)
{
    struct trial trial = {.run = dry_run_start(question, 0)};
    struct asking asking =
        trial.run.ready_us && !trial.run.trouble ? ask_all(&trial.run) : (struct asking){0};
    /* How a server takes being stopped is no part of the answer. Nor is a search that went too far.
     */
    if (trial.run.ready_us)
        trial.report = dry_run_report(&trial.run, 0);
    bool is_well = trial.report && !trial.run.trouble && !lacked_memory(trial.report);
    if (asking.largest.report && (is_well || lacked_memory(trial.report))) {
        trial.report = asking.largest.report;
        trial.run.trouble = NULL;
        is_well = true;
    }
    simulation_stop();
    if (is_well)
        trial.report->outcome = OUTCOME_OK;
    else
        trial.report = dry_run_report(&trial.run, 0);

    const char *unused, *doubt = NULL;
    trial.answer.error_bytes = margin_error_bytes(question, trial.report, &unused);
    if (lacked_memory(trial.report))
        tell_lack(&trial);
    else if ((doubt = why_unsettled(&trial, &asking)))
        SAY(&trial, "Cannot tell whether it fits on %s: %s", gpus_in_words(question), doubt);
    else
        tell_margin(&trial, &asking);
    if (doubt)
        return trial;
    tell_figures(&trial);
    tell_error(&trial);
    return trial;
}
