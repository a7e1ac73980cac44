/* One process's records, after a byte that chooses its ending and the moment. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    report_on(write_records(1, START_US, data, size), moment_of(data));
    keep_no_more(NULL);
    return 0;
}
