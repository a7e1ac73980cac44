/* recovered: an allocation failed and the program went on. It is never the cause of a failure. */
#include "analyzer/diagnose/causes/cause.h"

enum {
    TOLD_FAILURES = 3
};

static const char *sentence(const struct evidence *evidence, const struct failure *failure)
{
    char phrase[32];
    return format("%s in, %s %s %s.", evidence_since_start(evidence, failure->time_us),
                  stack_inner_title(failure->process, failure->stack),
                  failure->bytes ? format("asked for %s%s", BYTES(failure->bytes),
                                          phase_phrase(failure->label.phase, phrase))
                                 : "failed",
                  memory_is_on_host(failure->memory) ? "on the host"
                                                     : format("on GPU %u", failure->ordinal));
}

struct finding find_recovered(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct failures *failures = &evidence->summary->failures;
    size_t listed = failures_listed_count(failures);
    /* Beside a real failure, PyTorch's routine retries are not worth a word. */
    if (!listed && (!failures->retry_count || evidence->happening != NOTHING_FAILED))
        return NO_FINDING;
    uint64_t count = listed ? failures->other_count : failures->retry_count;
    const char *other = evidence->failure ? " other" : "";
    const char *subject = count == 1 && !evidence->summary->gaps.count
                              ? format("One%s allocation", other)
                              : format("%llu%s%s allocations", (unsigned long long)count,
                                       evidence->summary->gaps.count ? " or more" : "", other);
    struct finding finding = {"recovered",
                              format(listed
                                         ? "%s failed, and the program went on."
                                         : "%s succeeded only after PyTorch had emptied its cache.",
                                     subject),
                              .standing = STANDING_REMARK};
    for (size_t i = less_by(listed, TOLD_FAILURES); i < listed; i++)
        EVIDENCE(finding, "%s", sentence(evidence, &failures->others[i]));
    if (!evidence->failure && !evidence->is_failure_shown)
        EVIDENCE(finding, "--at failure shows %s.", count == 1 ? "that moment" : "the latest");
    return finding;
}
