/* A whole trace file: its header, chunks and journal. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    report_on(write_scratch("trace.vlmt", data, size), AT_DEFAULT);
    keep_no_more(NULL);
    return 0;
}
