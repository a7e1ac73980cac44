/* Which card the simulated GPUs are. With no settings it has an A100's attributes. */
#ifndef SIM_CARD_H
#define SIM_CARD_H

#include <stdint.h>

const char *card_name(void); /* or NULL */
int card_capability(void);   /* 86 for 8.6 */
int card_multiprocessors(void);

/* Of one multiprocessor, as NVIDIA's programming guide gives them for each capability. */
int card_shared_bytes(void);
int card_threads(void);

uint64_t card_context_bytes(void);  /* that each context takes */
uint64_t card_reserved_bytes(void); /* in NVML's total, on top of CUDA's */

#endif
