/* What is said of a failure that no cause explains. */
#pragma once

#include "analyzer/diagnose/account.h"
#include "analyzer/diagnose/finding.h"

struct finding undetermined(const struct account *account);
