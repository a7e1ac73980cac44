/* Reports on every truncation of a trace. None may crash, or pass for complete. */
#include "../fuzz/fuzz.h"

int main(int argc, char **argv)
{
    size_t size;
    char *data = read_input(argv[argc - 1], &size);
    for (size_t length = 0; length < size; length++) {
        const char *path = write_scratch("cut.vlmt", data, length);
        report_on(path, AT_DEFAULT);
        struct trace trace;
        if (!trace_open(&trace, path) && !trace.damage)
            die(EXIT_UNREADABLE, "a cut at %zu was not noticed", length);
        keep_no_more(NULL);
    }
    free(data);
    printf("tried %zu\n", size);
    return 0;
}
