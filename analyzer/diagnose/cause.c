/* Adds findings, and their fixes, to a diagnosis. */
#include "analyzer/diagnose/cause.h"

struct finding *finding_add(struct diagnosis *diagnosis, const char *id, const char *summary)
{
    struct finding *finding = LIST_ADD(diagnosis->findings);
    *finding = (struct finding){.id = id, .summary = summary};
    return finding;
}

struct finding *finding_add_cause(struct diagnosis *diagnosis, const struct evidence *evidence,
                                  const char *id, const char *summary)
{
    diagnosis->has_cause = true;
    diagnosis->is_refusal |= evidence->is_at_sizing;
    return finding_add(diagnosis, id, summary);
}

bool finding_exists(const struct diagnosis *diagnosis, const char *ids)
{
    FOR_EACH (finding, diagnosis->findings)
        if (text_matches(ids, finding->id))
            return true;
    return false;
}

bool finding_advise(struct diagnosis *diagnosis, const struct evidence *evidence,
                    enum remedy remedy, double amount)
{
    struct advice advice = {evidence, remedy, amount, .changes = {0}};
    if (diagnosis->advised >> remedy & 1)
        return true;
    if (!remedies_give(&advice))
        return false;
    diagnosis->advised |= 1U << remedy;
    *LIST_ADD(diagnosis->findings.items[diagnosis->findings.count - 1].fixes) = advice.fix;
    return true;
}

void finding_set_fraction(struct finding *finding, const struct evidence *evidence, double fraction,
                          const char *effect)
{
    struct advice advice = {.evidence = evidence};
    if (advice_set(&advice, ROLE_MEMORY_FRACTION, format("%.2f", fraction)) &&
        advice_end(&advice, effect))
        *LIST_ADD(finding->fixes) = advice.fix;
}

bool finding_shrink_cache(struct diagnosis *diagnosis, const struct evidence *evidence,
                          uint64_t bytes)
{
    struct finding *finding = &diagnosis->findings.items[diagnosis->findings.count - 1];
    if (diagnosis->advised >> SHRINK_CACHE & 1)
        return true;
    if (bytes >= evidence_cache_bytes(evidence))
        return false;
    if (!finding_advise(diagnosis, evidence, SHRINK_CACHE, (double)bytes)) {
        if (evidence->setup->engine && bytes > evidence_cache_bytes(evidence) / 10 * 9)
            return false;
        FIX(finding,
            "Shrink the KV cache by %s: lower the engine's memory fraction or, where the cache "
            "follows it, the context length.",
            BYTES(bytes));
    }
    diagnosis->advised |= 1U << SHRINK_CACHE;
    if (evidence->fraction_flag && evidence->context_flag)
        FUTILE(finding, "a lower %s alone. The KV cache fills its budget either way.",
               evidence->context_flag);
    return true;
}

const char *since_start(const struct evidence *evidence, uint64_t time_us)
{
    return time_span(less_by(time_us, evidence->summary->launch->start_us));
}
