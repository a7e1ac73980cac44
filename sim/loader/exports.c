/* Goes by the library's section headers. */
#include "exports.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const void *at(const struct exports *exports, size_t offset)
{
    return (const char *)exports->header + offset;
}

static void read_versions(struct exports *exports, size_t offset, const char *strings)
{
    for (size_t step = 1; step && exports->version_count < MAX_VERSIONS; offset += step) {
        const Elf64_Verdef *version = at(exports, offset);
        const Elf64_Verdaux *name = at(exports, offset + version->vd_aux);
        if (!(version->vd_flags & VER_FLG_BASE))
            exports->versions[exports->version_count++] = strings + name->vda_name;
        step = version->vd_next;
    }
}

static void read_section(struct exports *exports, const Elf64_Shdr *section, const char *strings)
{
    if (section->sh_type == SHT_DYNSYM) {
        exports->symbols = at(exports, section->sh_offset);
        exports->symbol_count = section->sh_size / sizeof(Elf64_Sym);
        exports->strings = strings;
    } else if (section->sh_type == SHT_GNU_verdef) {
        read_versions(exports, section->sh_offset, strings);
    } else if (section->sh_type == SHT_DYNAMIC) {
        for (const Elf64_Dyn *entry = at(exports, section->sh_offset); entry->d_tag; entry++)
            if (entry->d_tag == DT_SONAME)
                exports->soname = strings + entry->d_un.d_val;
    }
}

bool exports_open(struct exports *exports, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    off_t size = lseek(fd, 0, SEEK_END);
    const Elf64_Ehdr *header = size >= (off_t)sizeof *header
                                   ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0)
                                   : MAP_FAILED;
    close(fd);
    if (header == MAP_FAILED)
        return false;
    *exports = (struct exports){.header = header, .file_bytes = (size_t)size};
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) > (size_t)size)
        return false;
    const Elf64_Shdr *sections = at(exports, header->e_shoff);
    for (size_t i = 0; i < header->e_shnum; i++)
        if (sections[i].sh_link < header->e_shnum)
            read_section(exports, &sections[i],
                         at(exports, sections[sections[i].sh_link].sh_offset));
    return exports->symbols && exports->soname;
}

void exports_close(struct exports *exports)
{
    if (exports->header)
        munmap((void *)exports->header, exports->file_bytes);
}

const char *exports_function(const struct exports *exports, size_t index)
{
    const Elf64_Sym *symbol = &exports->symbols[index];
    const char *name = exports->strings + symbol->st_name;
    bool is_function = symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
    return is_function && strncmp(name, "_Z", 2) != 0 ? name : NULL;
}

bool exports_have(const struct exports *exports, const char *function)
{
    for (size_t i = 0; i < exports->symbol_count; i++)
        if (exports_function(exports, i) && !strcmp(exports_function(exports, i), function))
            return true;
    return false;
}

size_t exports_name_bytes(const struct exports *exports)
{
    size_t bytes = strlen(exports->soname) + 1;
    for (size_t i = 0; i < exports->symbol_count; i++)
        bytes += exports_function(exports, i) ? strlen(exports_function(exports, i)) + 1 : 0;
    for (size_t i = 0; i < exports->version_count; i++)
        bytes += strlen(exports->versions[i]) + 1;
    return bytes;
}
