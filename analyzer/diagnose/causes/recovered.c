/* recovered: a call failed and the program went on. It comes last, so it never leads a failure. */
#include "analyzer/diagnose/cause.h"

void find_recovered(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const struct failures *failures = &evidence->summary->failures;
    const struct failure *first = &failures->recovered;
    if (!first->step)
        return;
    struct finding *finding =
        finding_add(diagnosis, "recovered",
                    failures->recovered_count == 1 && !evidence->summary->gaps.count
                        ? "A request for memory failed, and the program went on."
                        : format("%llu%s requests for memory failed, and the program went on.",
                                 (unsigned long long)failures->recovered_count,
                                 evidence->summary->gaps.count ? " or more" : ""));

    char phrase[32];
    const char *request = first->bytes ? format("asked for %s%s", BYTES(first->bytes),
                                                phase_phrase(first->label.phase, phrase))
                                       : "failed";
    EVIDENCE(finding, "%s%s %s %s, %s in.", failures->recovered_count > 1 ? "The first: " : "",
             catalog_string(&first->process->ledger->catalog, first->call), request,
             memory_is_on_host(first->memory) ? "on the host" : format("on GPU %u", first->ordinal),
             since_start(evidence, first->time_us));
    if (!evidence->failure && !evidence->is_failure_shown)
        EVIDENCE(finding, "--at failure shows that moment.");
}
