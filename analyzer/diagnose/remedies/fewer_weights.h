/* Fixes that leave fewer of the weights on this GPU. */
#pragma once

#include "analyzer/diagnose/remedies/offers.h"

/* `weights_bytes` is what they would come to here. */
void fewer_weights(struct finding *finding, const struct account *account, uint64_t weights_bytes);
