/* Records what an engine's own objects hold, at the places that its data lists. Call inside the
 * tracer, with none of its locks held. None of it is on the path of an ordinary tensor. */
#pragma once

#include <stdint.h>

#include "common/engines/facts.h"

/* Its settings and figures, from the calling thread's frames. Call at a failure, and whenever
 * thread.is_look_due, which this clears. */
void observe_settings(void);

/* From any other thread: whether the engine, which may be idle, has got through its start-up. */
void observe_readiness(void);

/* For each tensor that is not a known one: takes the looks that are due. */
void observe_tensor(uint32_t stack, uint64_t bytes);

/* Before the record of a tensor's failure: what its pass was given, and its requests' ids. */
void observe_failed_input(uint32_t stack);

/* With the GIL. The first records nothing, and needs no trace. */
struct interpreter;
enum refusal observe_refusal(const struct interpreter *in, const void *traceback);
void observe_exception(const struct interpreter *in, const void *exception, enum refusal refusal);
