/* Reads what a shared library exports, without loading it. */
#ifndef SIM_EXPORTS_H
#define SIM_EXPORTS_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_VERSIONS = 15
};

/* Its texts lie in the mapped file. Zeroed, it can be closed. */
struct exports {
    const Elf64_Ehdr *header;
    size_t file_bytes;
    const Elf64_Sym *symbols;
    size_t symbol_count;
    const char *strings, *soname;
    const char *versions[MAX_VERSIONS];
    size_t version_count;
};

bool exports_open(struct exports *exports, const char *path);
void exports_close(struct exports *exports);

/* The symbol's name if it is a C function that the library defines, or else NULL. */
const char *exports_function(const struct exports *exports, size_t index);
bool exports_have(const struct exports *exports, const char *function);

/* Enough for the names of its functions, of its versions and of itself. */
size_t exports_name_bytes(const struct exports *exports);

#endif
