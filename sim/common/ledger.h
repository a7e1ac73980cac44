/* Keeps the books for the simulated driver and NVML. A `gpu` is an index into SIM_GPUS.
 * Callers serialise their own threads; the ledger serialises processes. */
#ifndef SIM_LEDGER_H
#define SIM_LEDGER_H

#include "sim_books.h"

enum {
    UUID_TEXT_BYTES = 41, /* "GPU-", 36 characters and a NUL */
    FIRST_PCI_BUS = 0x10,
};

/* Returns the books, starting them from SIM_GPUS if they are new; NULL after saying why not. */
struct sim_books *ledger_open(void);

/* Gives this process an entry, which holds memory until the process ends or calls exec. */
struct sim_process *ledger_join(void);

/* For the child of a fork, which must not keep its parent's entry alive. */
void ledger_leave(void);

bool ledger_is_alive(const struct sim_process *process);
uint64_t ledger_used_bytes(int gpu);

/* As cuMemGetInfo gives it. On an integrated GPU, the file cache does not count as free. */
uint64_t ledger_free_bytes(int gpu);

/* Takes physical memory for this process, or counts a failure and returns false. */
bool ledger_take(int gpu, uint64_t bytes);
void ledger_give_back(int gpu, uint64_t bytes);

void ledger_count_allocation(int gpu, uint64_t bytes);
void ledger_count_free(int gpu, uint64_t bytes);
void ledger_count_failure(int gpu);
void ledger_count_contexts(int gpu, int change);

void ledger_gpu_name(int gpu, char *name, size_t size);
void ledger_gpu_uuid(int gpu, unsigned char uuid[16]);
void ledger_gpu_uuid_text(int gpu, char text[UUID_TEXT_BYTES]);

/* SIM_DRIVER_VERSION, as cuDriverGetVersion gives it. */
int ledger_driver_version(void);

#endif
