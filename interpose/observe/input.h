/* Turns what a look found of a pass's input into records. Only a failure has any recorded: what its
 * pass was given, and the largest of that kind that an encoder had got through. */
#pragma once

#include <jansson.h>

/* Notes what the calling thread is encoding, and sets thread.is_encoding. `found` may be NULL. */
void input_see(const json_t *found);

/* The thread has left its encoder, with no failure. Clears thread.is_encoding. */
void input_succeed(void);

void input_record_failure(const json_t *found);
