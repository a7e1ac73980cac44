/* Stands in for libc10.so: keeps the latest report, so that a test can see it was forwarded. */
#include "c10.h"

#include <stdbool.h>

struct c10_received c10_received;

/* What tests/report/toy_torch.py makes its tensors and its grad mode of. */
const void *c10_tensor_table[4] __asm__("_ZTVN3c1010TensorImplE");
const void *c10_meta_table[4] __asm__("_ZTVN5torch8autograd12AutogradMetaE");
bool c10_requires_grad(const uint64_t *const *tensor) __asm__(
    "_ZNK3c1010TensorImpl13requires_gradEv");
bool c10_grad_mode(void) __asm__("_ZN3c108GradMode10is_enabledEv");
void c10_set_grad_mode(bool is_on);

static _Thread_local bool is_grad_mode_off;

bool c10_requires_grad(const uint64_t *const *tensor)
{
    return tensor[3] && tensor[3][20];
}

bool c10_grad_mode(void)
{
    return !is_grad_mode_off;
}

void c10_set_grad_mode(bool is_on)
{
    is_grad_mode_off = !is_on;
}

void c10_report_usage(void *block, int64_t size_bytes, size_t allocated_bytes,
                      size_t reserved_bytes, struct c10_device device)
{
    c10_received = (struct c10_received){c10_received.count + 1, block,          size_bytes,
                                         allocated_bytes,        reserved_bytes, device};
}

void c10_report_out_of_memory(int64_t size_bytes, size_t allocated_bytes, size_t reserved_bytes,
                              struct c10_device device)
{
    c10_received = (struct c10_received){c10_received.count + 1, NULL,           size_bytes,
                                         allocated_bytes,        reserved_bytes, device};
}
