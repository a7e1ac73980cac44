/* Records, in a sound file so that no checksum stands before the ledger and the findings. The first
 * byte chooses how the process ended, and the moment. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    struct vlmt_header *header = keep_zeroed(1, sizeof *header + size);
    *header = (struct vlmt_header){VLMT_MAGIC,
                                   VLMT_VERSION,
                                   .pid = 1,
                                   .start_time_us = 1ULL << 50,
                                   .flags = VLMT_IS_ROOT,
                                   .chunks_end = sizeof *header,
                                   .journal_offset = sizeof *header,
                                   .journal_size = size,
                                   .journal_end = size - 1,
                                   .exit_status = *data >> 4 & 1,
                                   .ending = *data & 15};
    header->checksum = record_checksum(header, offsetof(struct vlmt_header, checksum));
    memcpy(header + 1, data + 1, size - 1);
    report_on(write_scratch("trace.vlmt", header, sizeof *header + size),
              (*data >> 5) % (AT_TIME + 1));
    keep_no_more(NULL);
    return 0;
}
