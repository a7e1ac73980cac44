/* Runs the diagnoses in order, and adds what they find to the report. */
#include "analyzer/diagnose/findings.h"

void findings_diagnose(struct postmortem *report, const struct evidence *evidence)
{
    report->has_cause = evidence->failure != NULL;
#define RUN_FINDING(name) find_##name(report, evidence);
    FINDINGS(RUN_FINDING)
}

struct finding *finding_add(struct postmortem *report, const char *id, const char *summary)
{
    struct finding *finding = LIST_ADD(report->findings);
    *finding = (struct finding){.id = id, .summary = summary};
    return finding;
}

struct finding *finding_add_cause(struct postmortem *report, const struct evidence *evidence,
                                  const char *id, const char *summary)
{
    report->has_cause = true;
    if (evidence->is_at_sizing)
        report->outcome = OUTCOME_REFUSED;
    return finding_add(report, id, summary);
}

bool finding_exists(const struct postmortem *report, const char *ids)
{
    FOR_EACH (finding, report->findings)
        if (text_matches(ids, finding->id))
            return true;
    return false;
}

bool finding_advise(struct postmortem *report, const struct evidence *evidence, enum remedy remedy,
                    double amount)
{
    struct advice advice = {evidence, remedy, amount, .fix = {0}};
    if (report->advised >> remedy & 1)
        return true;
    if (!advice_give(&advice))
        return false;
    report->advised |= 1U << remedy;
    *LIST_ADD(report->findings.items[report->findings.count - 1].fixes) = advice.fix;
    return true;
}

void finding_set_fraction(struct finding *finding, const struct evidence *evidence, double fraction,
                          const char *effect)
{
    struct advice advice = {.evidence = evidence};
    advice_flag(&advice, evidence->engine->fraction_flag, format("%.2f", fraction));
    advice_end(&advice, effect);
    *LIST_ADD(finding->fixes) = advice.fix;
}

bool finding_shrink_cache(struct postmortem *report, const struct evidence *evidence,
                          uint64_t bytes)
{
    struct finding *finding = &report->findings.items[report->findings.count - 1];
    const struct engine *engine = evidence->engine;
    if (report->advised >> SHRINK_CACHE & 1)
        return true;
    if (bytes >= evidence_cache_bytes(evidence))
        return false;
    if (!finding_advise(report, evidence, SHRINK_CACHE, (double)bytes)) {
        if (evidence->setup->engine && bytes > evidence_cache_bytes(evidence) / 10 * 9)
            return false;
        FIX(finding,
            "Shrink the KV cache by %s: lower the engine's memory fraction or, where the cache "
            "follows it, the context length.",
            BYTES(bytes));
    }
    report->advised |= 1U << SHRINK_CACHE;
    if (engine->fraction_flag && engine->context_flag)
        FUTILE(finding, "a lower %s alone. The KV cache fills its budget either way.",
               engine->context_flag);
    return true;
}

const char *since_start(const struct evidence *evidence, uint64_t time_us)
{
    return time_span(less_by(time_us, evidence->summary->launch->start_us));
}
