/* A fix that still fails gets the first fix of that failure too. One that fits only within the
 * error is worked out again, to leave more over. */
#include "analyzer/fit/fixes.h"

#include <string.h>

enum {
    WANTED_FIXES = 2,
    MOST_RUNS = 5,
    MOST_RUNS_OF_ONE = 3,
};

static bool has_neighbours(const struct question *question)
{
    FOR_EACH (gpu, question->gpus)
        if (gpu->others_bytes)
            return true;
    return false;
}

static bool can_be_run(const struct fix *fix, const struct question *question)
{
    return fix->args.count || fix->env.count ||
           (fix->change.kind == CHANGE_REMOVE_PROCESS && has_neighbours(question));
}

/* Counts through all the findings' fixes that can be run. Returns NULL past the last. */
static struct fix *fix_at(const struct postmortem *report, const struct question *question,
                          size_t index)
{
    FOR_EACH (finding, report->findings)
        FOR_EACH (fix, finding->fixes)
            if (can_be_run(fix, question) && !index--)
                return fix;
    return NULL;
}

static text_list joined(text_list first, text_list second)
{
    text_list all = {0};
    FOR_EACH (word, first)
        *LIST_ADD(all) = *word;
    FOR_EACH (word, second)
        *LIST_ADD(all) = *word;
    return all;
}

static bool has_word(text_list words, const char *wanted)
{
    FOR_EACH (word, words)
        if (!strcmp(*word, wanted))
            return true;
    return false;
}

static const char *spelled(const struct fix *fix)
{
    const char *text = "";
    text_list words = joined(fix->env, fix->args);
    FOR_EACH (word, words)
        text =
            format("%s%s%s", text, *text ? " " : "", (const char *)keep(text_shell_quote(*word)));
    return *text ? text : "it with no other process on the GPU";
}

/* A flag that both have takes the second's value. */
static struct fix merged(const struct fix *first, const struct fix *second)
{
    struct fix fix = {.env = joined(first->env, second->env), .change = first->change};
    bool is_replaced = false;
    FOR_EACH (word, first->args) {
        is_replaced = text_matches("--*", *word) ? has_word(second->args, *word) : is_replaced;
        if (!is_replaced)
            *LIST_ADD(fix.args) = *word;
    }
    fix.args = joined(fix.args, second->args);
    fix.change.factor = 0;
    fix.text = first->change.kind == CHANGE_REMOVE_PROCESS
                   ? format("%s Then use %s.", first->text, spelled(&fix))
                   : format("%s.", spelled(&fix));
    return fix;
}

static struct trial run_with(const struct question *asked, const struct fix *fix)
{
    struct question *question = keep_zeroed(1, sizeof *question);
    *question = *asked;
    question->command = joined(asked->command, fix->args);
    question->variables = joined(asked->variables, fix->env);
    question->largest = INPUT_UNKNOWN;
    question->gpus = (__typeof__(question->gpus)){0};
    FOR_EACH (gpu, asked->gpus)
        *LIST_ADD(question->gpus) = fix->change.kind == CHANGE_REMOVE_PROCESS
                                        ? (struct fit_gpu){.total_bytes = gpu->total_bytes}
                                        : *gpu;
    warn("trying %s", spelled(fix));
    return trial_make(question);
}

/* Changes `fix` to what was run last. Returns whether that fits, and else says how it went. */
static bool settle(struct fix *fix, size_t index, const struct trial *first, int *runs_left,
                   const char **last_words)
{
    const struct question *question = first->run.question;
    struct trial failed = *first;
    struct fix before = {0}; /* with which that one was run */
    uint64_t spare_bytes = first->answer.error_bytes;
    for (int runs = 0; runs<MOST_RUNS_OF_ONE && * runs_left> 0; runs++) {
        --*runs_left;
        struct trial trial = run_with(question, fix);
        if (trial.answer.verdict == VERDICT_FITS) {
            fix->change.is_simulated = true;
            fix->text = format("%s It was run, and has %s to spare.", fix->text,
                               BYTES((uint64_t)trial.answer.margin_bytes));
            return true;
        }
        *last_words = format("Also tried: %s. %s", spelled(fix), trial.answer.sentences.items[0]);
        if (trial.answer.verdict == VERDICT_DOES_NOT_FIT) {
            failed = trial;
            before = *fix;
            index = 0;
        } else if (trial.answer.has_margin) {
            spare_bytes += 2 * trial.answer.error_bytes - (uint64_t)trial.answer.margin_bytes;
        } else {
            return false;
        }
        const struct fix *next = fix_at(dry_run_report(&failed.run, spare_bytes), question, index);
        struct fix stronger = !next ? *fix : before.text ? merged(&before, next) : *next;
        if (!strcmp(spelled(&stronger), spelled(fix)))
            return false;
        *fix = stronger;
    }
    return false;
}

void fixes_try(struct trial *trial)
{
    const struct question *question = trial->run.question;
    struct postmortem *report = trial->report;
    report->findings = dry_run_report(&trial->run, trial->answer.error_bytes)->findings;
    int runs_left = MOST_RUNS, wanted = WANTED_FIXES;
    size_t count = 0;
    text_list misses = {0};
    for (struct fix *fix; wanted && (fix = fix_at(report, question, count)); count++) {
        const char *words = NULL;
        if (fix->change.kind == CHANGE_REMOVE_PROCESS && has_neighbours(question))
            fix->text = "End the other process of the trace, for which this one stands in.";
        if (settle(fix, count, trial, &runs_left, &words))
            wanted--;
        else if (words)
            *LIST_ADD(misses) = words;
    }

    FOR_EACH (finding, report->findings) {
        __typeof__(finding->fixes) kept = {0};
        FOR_EACH (fix, finding->fixes)
            if (fix->change.is_simulated)
                *LIST_ADD(kept) = *fix;
        FOR_EACH (fix, finding->fixes)
            if (!can_be_run(fix, question))
                *LIST_ADD(kept) = *fix;
        finding->fixes = kept;
    }
    if (wanted == WANTED_FIXES)
        trial->answer.sentences = joined(trial->answer.sentences, misses);
}
