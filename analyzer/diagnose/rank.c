/* Runs the causes in the order of their list. */
#include "analyzer/diagnose/rank.h"

struct diagnosis rank_causes(const struct evidence *evidence)
{
    struct diagnosis diagnosis = {.has_cause = evidence->failure != NULL};
#define RUN_FINDING(name) find_##name(&diagnosis, evidence);
    FINDINGS(RUN_FINDING)
    return diagnosis;
}
