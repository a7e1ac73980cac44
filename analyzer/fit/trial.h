/* Answers a question with one dry run, or with two where the first leaves a doubt. */
#pragma once

#include "analyzer/fit/dry_run.h"
#include "analyzer/report/fit_answer.h"

struct trial {
    struct dry_run run;
    struct fit_answer answer;
    struct postmortem *report; /* NULL if the command never used a GPU */
};

struct trial trial_make(const struct question *question);
