/* The fixes for a host that ran out of the memory that it shares with an integrated GPU. */
#pragma once

#include "analyzer/diagnose/remedies/offers.h"

/* Offers to take less through CUDA, so that `lacking_bytes` and a margin are free of a pool of
 * `pool_bytes`. Returns false if the launch holds too little there for that to help. */
bool less_shared(struct finding *finding, const struct account *account, uint64_t lacking_bytes,
                 uint64_t pool_bytes);
