/* Compares peaks of allocated bytes. What an allocator reserves varies from run to run. */
#include "analyzer/gate/gate.h"

#include <signal.h>
#include <string.h>

#include "analyzer/base/amounts.h"
#include "analyzer/base/exit_status.h"
#include "common/base/text.h"

enum {
    LEAST_GROWTH_BYTES = 64 << 10,
};

#define MEMBER json_object_get

static uint64_t count_in(const json_t *object, const char *key)
{
    double value = json_number_value(MEMBER(object, key));
    return value > 0 && value < 0x1p60 ? (uint64_t)value : 0;
}

static const char *keep_text(const json_t *value)
{
    const char *text = json_string_value(value);
    return text ? keep_clean(text, strlen(text)) : "";
}

static const char *text_in(const json_t *object, const char *key)
{
    return keep_text(MEMBER(object, key));
}

static const char *name_of(int phase)
{
    return phase == GATE_TOTAL ? "total" : phase_names[phase];
}

static const char *title_of(const char *phase)
{
    return strcmp(phase, "unknown") != 0 ? phase : "memory of unknown phase";
}

static const json_t *peak_of(const json_t *device, int phase)
{
    return MEMBER(MEMBER(device, "peaks"), name_of(phase));
}

const char *gate_why_unusable(const json_t *report)
{
    const json_t *devices = MEMBER(report, "devices");
    bool has_peaks = json_is_array(devices) && MEMBER(report, "schema");
    for (size_t i = 0; i < json_array_size(devices); i++)
        has_peaks &=
            json_is_number(MEMBER(peak_of(json_array_get(devices, i), GATE_TOTAL), "bytes"));
    return has_peaks ? NULL
                     : "is not a report with each GPU's peaks; make one with `vlmtrace check "
                       "--save FILE`";
}

static bool has_run_out(const json_t *report)
{
    const char *lead = text_in(json_array_get(MEMBER(report, "findings"), 0), "id");
    return text_matches("oom|refused", text_in(report, "outcome")) || !strcmp(lead, "host-oom") ||
           !strcmp(text_in(MEMBER(report, "fit"), "verdict"), "does-not-fit");
}

static bool has_broken_off_in_fit(const json_t *report)
{
    const json_t *fit = MEMBER(report, "fit");
    return json_is_object(fit) && !json_is_number(MEMBER(fit, "margin_bytes"));
}

const char *gate_why_no_baseline(const json_t *report)
{
    return has_run_out(report)                           ? "ran out of memory"
           : !json_array_size(MEMBER(report, "devices")) ? "used no GPU"
           : has_broken_off_in_fit(report)               ? "did not get through its work"
           : !json_is_true(MEMBER(report, "complete"))   ? "is of an incomplete trace"
                                                         : NULL;
}

#define PROBLEM(verdict, ...) (*LIST_ADD((verdict)->problems) = (struct gate_problem){__VA_ARGS__})

static void judge_failure(struct gate_verdict *verdict, const json_t *run)
{
    const json_t *failure = MEMBER(run, "failure"),
                 *lead = json_array_get(MEMBER(run, "findings"), 0);
    const char *phase = json_is_object(failure) ? text_in(failure, "phase") : NULL;
    uint64_t bytes = count_in(failure, "requested_bytes");
    PROBLEM(verdict, "oom",
            format("It ran out of memory%s.%s",
                   phase ? format(", asking for %s in %s", BYTES(bytes), title_of(phase)) : "",
                   lead ? format(" %s [%s]", text_in(lead, "summary"), text_in(lead, "id")) : ""),
            phase, .bytes = bytes);
}

/* A run that broke off has not shown all that its work needs. One that was stopped may have. */
static void judge_ending(struct gate_verdict *verdict, const json_t *run)
{
    const char *outcome = text_in(run, "outcome");
    const json_t *fit = MEMBER(run, "fit");
    uint64_t status = count_in(run, "exit_status"), signal = count_in(run, "signal");
    signal = signal ? signal : less_by(status, EXIT_SIGNAL_BASE);
    bool was_stopped = signal == SIGTERM || signal == SIGINT || json_is_object(fit);
    bool is_unsure = !strcmp(text_in(fit, "verdict"), "unknown");
    const char *answer = keep_text(json_array_get(MEMBER(fit, "sentences"), 0));
    if (has_run_out(run))
        judge_failure(verdict, run);
    else if (has_broken_off_in_fit(run))
        PROBLEM(verdict, "incomplete", .text = answer);
    else if (!json_array_size(MEMBER(run, "devices")))
        PROBLEM(verdict, "incomplete", .text = "It shows no use of a GPU.");
    else if (!strcmp(outcome, "failed") && !was_stopped)
        PROBLEM(verdict, "incomplete",
                .text = format("It exited with status %llu, so it may not have done all its work.",
                               (unsigned long long)status));
    else if (!strcmp(outcome, "killed") && signal && signal != SIGKILL && !was_stopped)
        PROBLEM(verdict, "incomplete",
                .text = format("It crashed with signal %llu, so it may not have done all its work.",
                               (unsigned long long)signal));
    else if (text_matches("running|killed", outcome) && !was_stopped)
        *LIST_ADD(verdict->notes) = format("It %s, so only its work so far was checked.",
                                           *outcome == 'r'     ? "is still running"
                                           : signal == SIGKILL ? "was killed"
                                                               : "was killed, or crashed");
    if (!json_is_true(MEMBER(run, "complete")))
        PROBLEM(verdict, "incomplete",
                .text = "The trace is incomplete, so its peaks may be too low. `vlmtrace report` "
                        "says how.");
    if (is_unsure && !verdict->problems.count)
        *LIST_ADD(verdict->notes) = answer;
    if (json_array_size(MEMBER(run, "other_failures")) && !has_run_out(run))
        *LIST_ADD(verdict->notes) = "An allocation failed, and the program went on.";
}

static uint64_t held_by(const json_t *peak, const char *function)
{
    const json_t *holders = MEMBER(peak, "holders");
    for (size_t i = 0; i < json_array_size(holders); i++)
        if (!strcmp(text_in(json_array_get(holders, i), "function"), function))
            return count_in(json_array_get(holders, i), "bytes");
    return 0;
}

/* Names the holder that has grown most since `before`; with none, that is the largest. */
static void name_holder(struct gate_problem *problem, const json_t *peak, const json_t *before)
{
    const json_t *holders = MEMBER(peak, "holders");
    uint64_t most_bytes = 0;
    for (size_t i = 0; i < json_array_size(holders); i++) {
        const json_t *holder = json_array_get(holders, i);
        const char *function = text_in(holder, "function");
        uint64_t bytes = less_by(count_in(holder, "bytes"), held_by(before, function));
        problem->holder = bytes > most_bytes ? function : problem->holder;
        keep_larger(&most_bytes, bytes);
    }
    if (problem->holder)
        problem->text = format(before ? "%s %s grew by %s." : "%s %s held %s of that.",
                               problem->text, problem->holder, BYTES(most_bytes));
}

struct subject {
    const json_t *device, *before; /* the second is the baseline's, or NULL */
    const char *where;
};

static void judge_limit(struct gate_verdict *verdict, struct subject gpu, int phase,
                        uint64_t limit_bytes)
{
    const json_t *peak = peak_of(gpu.device, phase);
    uint64_t bytes = count_in(peak, "bytes");
    if (bytes <= limit_bytes)
        return;
    PROBLEM(verdict, "over-limit",
            format("%s reached %s%s, over its limit of %s.", title_of(name_of(phase)),
                   BYTES_BESIDE(bytes, limit_bytes), gpu.where, BYTES_BESIDE(limit_bytes, bytes)),
            name_of(phase), NULL, bytes, limit_bytes);
    name_holder(&verdict->problems.items[verdict->problems.count - 1], peak, NULL);
}

/* Returns whether it has grown. */
static bool judge_growth(struct gate_verdict *verdict, struct subject gpu, int phase,
                         double tolerance)
{
    const json_t *peak = peak_of(gpu.device, phase), *before = peak_of(gpu.before, phase);
    uint64_t bytes = count_in(peak, "bytes"), was_bytes = count_in(before, "bytes");
    uint64_t limit_bytes =
        was_bytes + larger((uint64_t)((double)was_bytes * tolerance), LEAST_GROWTH_BYTES);
    if (bytes <= limit_bytes)
        return false;
    PROBLEM(verdict, "growth",
            was_bytes ? format("%s grew by %s (%.1f%%)%s, from %s to %s.", title_of(name_of(phase)),
                               BYTES(bytes - was_bytes),
                               100 * (double)(bytes - was_bytes) / (double)was_bytes, gpu.where,
                               BYTES_BESIDE(was_bytes, bytes), BYTES_BESIDE(bytes, was_bytes))
                      : format("%s reached %s%s, and the baseline has none.",
                               title_of(name_of(phase)), BYTES(bytes), gpu.where),
            name_of(phase), NULL, bytes, limit_bytes);
    name_holder(&verdict->problems.items[verdict->problems.count - 1], peak, before);
    return true;
}

static void judge_gpu(struct gate_verdict *verdict, struct subject gpu,
                      const struct gate_limits *limits)
{
    const json_t *rising = MEMBER(gpu.device, "rising");
    if (json_is_object(rising))
        PROBLEM(verdict, "leak",
                format("A leak in %s%s: what %s holds rose from pass to pass, to %s.",
                       title_of(text_in(rising, "phase")), gpu.where, text_in(rising, "function"),
                       BYTES(count_in(rising, "bytes"))),
                text_in(rising, "phase"), text_in(rising, "function"),
                .bytes = count_in(rising, "bytes"));
    bool has_grown = false;
    for (int phase = 0; phase <= GATE_TOTAL; phase++) {
        if (limits->has_most[phase])
            judge_limit(verdict, gpu, phase, limits->most_bytes[phase]);
        /* The total tells something new only if phases overlap that did not before. */
        if (gpu.before && (phase < GATE_TOTAL || !has_grown))
            has_grown |= judge_growth(verdict, gpu, phase, limits->tolerance);
    }
}

static bool has_failed_after_start_up(const json_t *run)
{
    const json_t *failures = MEMBER(run, "other_failures");
    for (size_t i = 0; i < json_array_size(failures); i++)
        if (text_matches("serve|other", text_in(json_array_get(failures, i), "stage")) &&
            !json_is_true(MEMBER(json_array_get(failures, i), "on_host")))
            return true;
    return false;
}

static void judge_headroom(struct gate_verdict *verdict, const json_t *run, uint64_t limit_bytes)
{
    const json_t *headroom = MEMBER(run, "headroom");
    bool has_failed = has_failed_after_start_up(run);
    uint64_t bytes = has_failed ? 0 : count_in(headroom, "least_bytes");
    if (bytes >= limit_bytes || has_run_out(run))
        return;
    PROBLEM(verdict, "headroom",
            has_failed ? "The headroom ran out: an allocation failed, though the program went on."
            : json_is_object(headroom)
                ? format("The headroom fell to %s, under the minimum of %s.",
                         BYTES_BESIDE(bytes, limit_bytes), BYTES_BESIDE(limit_bytes, bytes))
                : "The headroom is unknown: it is a saved baseline, or free memory was never read.",
            .bytes = bytes, .limit_bytes = limit_bytes);
}

static void note_idle_limits(struct gate_verdict *verdict, const json_t *devices,
                             const struct gate_limits *limits)
{
    for (int phase = 0; phase < GATE_TOTAL; phase++) {
        bool is_used = false;
        for (size_t i = 0; i < json_array_size(devices); i++)
            is_used |= peak_of(json_array_get(devices, i), phase) != NULL;
        if (limits->has_most[phase] && !is_used)
            *LIST_ADD(verdict->notes) =
                format("Nothing has the phase %s, so its limit checked nothing.", name_of(phase));
    }
}

struct gate_verdict gate_judge(const json_t *run, const json_t *baseline,
                               const struct gate_limits *limits)
{
    struct gate_verdict verdict = {0};
    const json_t *devices = MEMBER(run, "devices"), *before = MEMBER(baseline, "devices");
    size_t count = json_array_size(devices);
    judge_ending(&verdict, run);
    if (baseline && count && count != json_array_size(before)) {
        PROBLEM(&verdict, "growth",
                .text =
                    format("It used %zu GPU%s, and the baseline %zu, so they cannot be compared.",
                           count, count == 1 ? "" : "s", json_array_size(before)));
        before = NULL;
    }
    for (size_t i = 0; i < count; i++) {
        const json_t *device = json_array_get(devices, i);
        const char *where =
            count > 1 ? format(" on GPU %llu", (unsigned long long)count_in(device, "ordinal"))
                      : "";
        judge_gpu(&verdict, (struct subject){device, json_array_get(before, i), where}, limits);
    }
    judge_headroom(&verdict, run, limits->least_headroom_bytes);
    note_idle_limits(&verdict, devices, limits);
    if (text_matches("running|killed", text_in(baseline, "outcome")) &&
        !MEMBER(MEMBER(baseline, "fit"), "verdict"))
        *LIST_ADD(verdict.notes) =
            "The baseline did not end by itself, and may not show all its work.";
    return verdict;
}

json_t *gate_baseline_of(const json_t *report)
{
    json_t *devices = need(json_array());
    for (size_t i = 0; i < json_array_size(MEMBER(report, "devices")); i++) {
        const json_t *device = json_array_get(MEMBER(report, "devices"), i);
        json_array_append_new(devices, json_pack("{s:O}", "peaks", MEMBER(device, "peaks")));
    }
    return need(json_pack("{s:O, s:b, s:o}", "schema", MEMBER(report, "schema"), "complete", true,
                          "devices", devices));
}
