/* Lays the stub out as two segments: its tables and its one function, and then its dynamic section.
 */
#include "stub.h"

#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exports.h"

#if defined(__aarch64__)
static const uint32_t return_zero[] = {0x52800000, 0xd65f03c0}; /* mov w0, #0; ret */
#else
static const uint32_t return_zero[] = {0xc3c031}; /* xor eax, eax; ret */
#endif

enum {
    LARGEST_PAGE_BYTES = 64 << 10,
    BUCKETS = 4093,
    DYNAMIC_COUNT = 12,
};

struct version {
    Elf64_Verdef definition;
    Elf64_Verdaux name;
};

/* All that has a fixed size. */
struct head {
    Elf64_Ehdr file;
    Elf64_Phdr segments[4];
    uint32_t code[2];
    struct version versions[1 + MAX_VERSIONS];
    uint32_t bucket_count, chain_count, buckets[BUCKETS];
};

struct image {
    char *bytes;
    size_t chains, symbols, symbol_versions, strings, dynamic, size; /* offsets */
    size_t string_bytes;
};

#define AT(type, image, offset) ((type *)((image)->bytes + (offset)))

static uint32_t elf_hash(const char *name)
{
    uint32_t hash = 0;
    for (; *name; name++) {
        hash = (hash << 4) + (unsigned char)*name;
        hash = (hash ^ (hash & 0xf0000000) >> 24) & 0x0fffffff;
    }
    return hash;
}

static size_t aligned(size_t offset)
{
    return (offset + 15) / 16 * 16;
}

static uint32_t add_string(struct image *image, const char *text)
{
    size_t offset = image->string_bytes;
    memcpy(image->bytes + image->strings + offset, text, strlen(text) + 1);
    image->string_bytes += strlen(text) + 1;
    return (uint32_t)offset;
}

/* Each symbol has the base version, which the loader takes for any that a caller asks for. */
static void add_functions(struct image *image, const struct exports *real,
                          const struct exports *standin)
{
    struct head *head = AT(struct head, image, 0);
    head->bucket_count = BUCKETS;
    head->chain_count = 1;
    for (size_t i = 0; i < real->symbol_count; i++) {
        const char *name = exports_function(real, i);
        if (!name || exports_have(standin, name))
            continue;
        uint32_t index = head->chain_count++, *bucket = &head->buckets[elf_hash(name) % BUCKETS];
        AT(Elf64_Sym, image, image->symbols)
        [index] = (Elf64_Sym){add_string(image, name), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                              .st_shndx = 1, offsetof(struct head, code), sizeof return_zero};
        AT(Elf64_Half, image, image->symbol_versions)[index] = VER_NDX_GLOBAL;
        AT(uint32_t, image, image->chains)[index] = *bucket;
        *bucket = index;
    }
}

static void add_versions(struct image *image, const struct exports *real)
{
    for (size_t i = 0; i <= real->version_count; i++) {
        const char *name = i ? real->versions[i - 1] : real->soname;
        AT(struct head, image, 0)->versions[i] = (struct version){
            {VER_DEF_CURRENT, i ? 0 : VER_FLG_BASE, (Elf64_Half)(i + 1), 1, elf_hash(name),
             sizeof(Elf64_Verdef), i < real->version_count ? sizeof(struct version) : 0},
            {add_string(image, name), 0}};
    }
}

static void add_headers(struct image *image, const struct exports *real, const char *needed)
{
    struct head *head = AT(struct head, image, 0);
    uint32_t needed_name = add_string(image, needed);
    const Elf64_Dyn dynamic[DYNAMIC_COUNT] = {
        {DT_NEEDED, {needed_name}},
        {DT_SONAME, {head->versions[0].name.vda_name}},
        {DT_HASH, {offsetof(struct head, bucket_count)}},
        {DT_SYMTAB, {image->symbols}},
        {DT_SYMENT, {sizeof(Elf64_Sym)}},
        {DT_STRTAB, {image->strings}},
        {DT_STRSZ, {image->string_bytes}},
        {DT_VERSYM, {image->symbol_versions}},
        {DT_VERDEF, {offsetof(struct head, versions)}},
        {DT_VERDEFNUM, {real->version_count + 1}},
    };
    memcpy(image->bytes + image->dynamic, dynamic, sizeof dynamic);
    memcpy(head->code, return_zero, sizeof return_zero);

    size_t at = image->dynamic, address = at + LARGEST_PAGE_BYTES;
    const Elf64_Phdr segments[] = {
        {PT_LOAD, PF_R | PF_X, 0, 0, 0, at, at, LARGEST_PAGE_BYTES},
        {PT_LOAD, PF_R | PF_W, at, address, address, sizeof dynamic, sizeof dynamic,
         LARGEST_PAGE_BYTES},
        {PT_DYNAMIC, PF_R | PF_W, at, address, address, sizeof dynamic, sizeof dynamic, 8},
        {.p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W},
    };
    memcpy(head->segments, segments, sizeof segments);
    head->file = (Elf64_Ehdr){.e_type = ET_DYN,
                              .e_machine = real->header->e_machine,
                              .e_version = EV_CURRENT,
                              .e_phoff = offsetof(struct head, segments),
                              .e_ehsize = sizeof head->file,
                              .e_phentsize = sizeof *segments,
                              .e_phnum = sizeof segments / sizeof *segments};
    memcpy(head->file.e_ident, real->header->e_ident, EI_NIDENT);
}

static bool write_image(FILE *file, const struct exports *real, const struct exports *standin,
                        const char *needed)
{
    size_t count = real->symbol_count + 1;
    struct image image = {.chains = offsetof(struct head, buckets) + BUCKETS * sizeof(uint32_t),
                          .string_bytes = 1};
    image.symbols = aligned(image.chains + count * sizeof(uint32_t));
    image.symbol_versions = image.symbols + count * sizeof(Elf64_Sym);
    image.strings = image.symbol_versions + count * sizeof(Elf64_Half);
    image.dynamic = aligned(image.strings + exports_name_bytes(real) + strlen(needed) + 2);
    image.size = image.dynamic + DYNAMIC_COUNT * sizeof(Elf64_Dyn);
    if (!(image.bytes = calloc(1, image.size)))
        return false;
    add_functions(&image, real, standin);
    add_versions(&image, real);
    add_headers(&image, real, needed);
    bool is_written = fwrite(image.bytes, image.size, 1, file) == 1;
    free(image.bytes);
    return is_written;
}

bool stub_write(const char *path, const char *real, const char *standin)
{
    struct exports wanted = {0}, given = {0};
    errno = ENOEXEC;
    FILE *file =
        exports_open(&wanted, real) && exports_open(&given, standin) ? fopen(path, "we") : NULL;
    bool is_written = file && write_image(file, &wanted, &given, given.soname);
    is_written &= file && fclose(file) == 0;
    exports_close(&wanted);
    exports_close(&given);
    return is_written;
}
