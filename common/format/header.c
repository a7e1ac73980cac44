/* A checksum over the fields that never change, and a CRC in each word that does. */
#include "common/format/header.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/format/record.h"

#define AT(field) offsetof(struct vlmt_header, field)
static const size_t checked_words[] = {AT(chunks_end), AT(journal_offset), AT(journal_size),
                                       AT(alive_us),   AT(exit_status),    AT(file_id),
                                       AT(rewrites)};

uint64_t header_checked_word(uint64_t value)
{
    uint16_t crc = 0xffff;
    for (int bit = 47; bit >= 0; bit--)
        crc = (uint16_t)(crc << 1 ^ ((crc >> 15 ^ value >> bit) & 1 ? 0x1021 : 0));
    return (value & HEADER_VALUE_MASK) | (uint64_t)crc << 48;
}

static bool is_sound(uint64_t word)
{
    return header_checked_word(word) == word;
}

static uint64_t value_of(uint64_t word)
{
    if (is_sound(word))
        return word & HEADER_VALUE_MASK;
    for (uint64_t bit = 1; bit; bit <<= 1)
        if (is_sound(word ^ bit))
            return (word ^ bit) & HEADER_VALUE_MASK;
    return 0;
}

/* Returns whether all were sound before. */
static bool change_words(struct vlmt_header *header, uint64_t (*change)(uint64_t))
{
    bool were_sound = true;
    for (size_t i = 0; i < COUNT(checked_words); i++) {
        uint64_t word;
        memcpy(&word, (char *)header + checked_words[i], sizeof word);
        were_sound &= is_sound(word);
        word = change(word);
        memcpy((char *)header + checked_words[i], &word, sizeof word);
    }
    return were_sound;
}

struct vlmt_header header_encode(struct vlmt_header plain)
{
    memcpy(plain.magic, VLMT_MAGIC, sizeof plain.magic);
    plain.version = VLMT_VERSION;
    plain.checksum = record_checksum(&plain, AT(checksum));
    change_words(&plain, header_checked_word);
    return plain;
}

bool header_decode(struct vlmt_header *header)
{
    bool is_whole = header->checksum == record_checksum(header, AT(checksum));
    return (header->version == 1 || change_words(header, value_of)) && is_whole;
}

/* Inode numbers are used again, and a device's number need not outlast a mount. */
uint64_t header_file_id(int fd)
{
    struct statx status;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status))
        return 0;
    uint64_t origin = status.stx_mask & STATX_BTIME
                          ? (uint64_t)status.stx_btime.tv_sec << 30 | status.stx_btime.tv_nsec
                          : (uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor;
    return hash_mix(hash_mix(0, status.stx_ino), origin) >> 16;
}
