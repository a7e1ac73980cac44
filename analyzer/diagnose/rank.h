/* Asks every cause, and puts the findings in order by the bytes that they explain. */
#pragma once

#include "analyzer/diagnose/account.h"
#include "analyzer/diagnose/finding.h"

struct cause {
    struct finding (*find)(const struct account *account);
    unsigned happenings;
};

/* Not const, so that a test can show that their order means nothing. */
extern struct cause rank_causes[];
extern const size_t rank_cause_count;

struct diagnosis {
    finding_list findings; /* main cause first */
    bool has_cause;        /* the first finding is why the launch failed */
};

struct diagnosis rank(const struct account *account);
