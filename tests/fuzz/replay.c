/* Gives each named file to a target once, in place of libFuzzer, which only clang has. */
#include "fuzz.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        size_t size;
        char *data = read_input(argv[i], &size);
        LLVMFuzzerTestOneInput((const uint8_t *)data, size);
        free(data);
    }
    printf("tried %d\n", argc - 1);
    return 0;
}
