/* idle-gpus: the weights do not fit, and visible GPUs hold nothing. */
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/remedies/more_gpus.h"

struct finding find_idle_gpus(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    uint64_t idle = more_gpus_idle(evidence), busy = more_gpus_busy(evidence);
    if (!idle || !account_is_full_of_weights(account))
        return NO_FINDING;
    struct finding finding = {"idle-gpus",
                              "Other GPUs were visible, and the launch put nothing on them.",
                              .standing = STANDING_AID};
    EVIDENCE(finding, "It used %llu of %llu.", (unsigned long long)busy,
             (unsigned long long)(busy + idle));
    if (!more_gpus_to_spread(evidence) && !more_gpus_stages(evidence))
        EVIDENCE(finding, "They are too few: with room to work, the model takes %llu.",
                 (unsigned long long)more_gpus_needed(evidence));
    return finding;
}
