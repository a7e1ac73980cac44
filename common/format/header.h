/* The checks on a trace's header, so that no damage to it can go unseen. Keeps no state, and is
 * safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "vlmtrace_format.h"

/* A word that changes in place is 48 bits of value under 16 of check, so both change at once. */
#define HEADER_VALUE_MASK ((UINT64_C(1) << 48) - 1)
uint64_t header_checked_word(uint64_t value);

/* Gives `plain` its magic, this version and its checks. The journal's two words stay as they are.
 */
struct vlmt_header header_encode(struct vlmt_header plain);

/* Takes the checks off a header of any version. Returns false if one fails; a single wrong bit in a
 * word is then set right, and a word that is worse reads as 0. */
bool header_decode(struct vlmt_header *header);

/* A place in the stream of records, and the checksum of all that lies before it. The journal's
 * start and end are such points, so together they vouch for the bytes between. */
struct stream_point {
    uint64_t position;
    uint16_t sum;
};

static inline uint16_t stream_sum(uint16_t sum, uint8_t byte)
{
    return (uint16_t)(sum * 33 + byte);
}

static inline uint64_t stream_point_word(struct stream_point point)
{
    return (point.position & HEADER_VALUE_MASK) | (uint64_t)point.sum << 48;
}

/* A number that a file keeps when it is renamed, and that a copy of it does not share; or 0. */
uint64_t header_file_id(int fd);
