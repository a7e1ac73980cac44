/* What the diagnoses of rising activations share. */
#pragma once

#include "analyzer/diagnose/cause.h"

/* Says what a spike needs, and how sure that is. */
void finding_describe_spike(struct finding *finding, const struct evidence *evidence,
                            enum phase phase, const struct spike *spike);

/* Whether the activations of `phase` rose to more than start-up or earlier inputs had prepared for.
 */
bool is_spike(const struct evidence *evidence, enum phase phase, const struct spike *spike);

/* The share of the input that would have fitted. */
double spike_fitting_share(const struct evidence *evidence, const struct spike *spike);
