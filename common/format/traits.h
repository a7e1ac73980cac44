/* What each type of record is. Code that treats a whole class of records alike asks here, and never
 * compares types by their numbers. */
#pragma once

#include "common/format/record.h"

/* What becomes of a record when the events around it are left out. */
enum record_role {
    RECORD_UNKNOWN,    /* a later writer's type */
    RECORD_STAMP,      /* sets the time or the thread; every chunk starts with its own */
    RECORD_DEFINITION, /* later records, or the report, rely on it: nothing ever drops it */
    RECORD_STANDING,   /* holds until the next of its kind: `pack` keeps all of them */
    RECORD_EVENT,      /* may be dropped, and a state then stands for it */
    RECORD_STATE,      /* occurs only in a state */
    RECORD_SUMMARY,    /* occurs only in the summary of a stretch */
};

enum record_text {
    RECORD_NO_TEXT,
    RECORD_TEXT_STRING,       /* a function, a class, a path, or a device's name or UUID */
    RECORD_TEXT_FACT,         /* key=value */
    RECORD_TEXT_RULES,        /* the user's phase rules */
    RECORD_TEXT_SENTENCE,     /* the tracer's own words, which may name a file */
    RECORD_TEXT_MARK,         /* the program's own words */
    RECORD_TEXT_PROCESS_NAME, /* of another program */
    RECORD_TEXT_REQUESTS,     /* their ids, which clients may have chosen; each ends a line */
    RECORD_TEXT_FILE_PIECE,   /* at a stated offset, so its length must not change */
};

enum record_flag {
    RECORD_IS_TIMED = 1,     /* to the microsecond, to order the processes that share a GPU */
    RECORD_IN_STATE = 2,     /* a state may hold one */
    RECORD_MOVES_BLOCKS = 4, /* after it, the blocks of a GPU may lie otherwise */
    RECORD_USES_DEVICE = 8,  /* shows that the process works on the device that it names */
    RECORD_IS_SAMPLE = 16,   /* about the machine, not the process */
};

struct record_traits {
    const char *name; /* as in docs/development/format.md; NULL for an unknown type */
    uint8_t role, text, flags;
    /* The fields that hold a device's ordinal, a stack's id and strings' ids: 1 << index. */
    uint8_t device_field, stack_field, string_fields;
};

extern const struct record_traits record_traits_by_type[256];

static inline const struct record_traits *record_traits(enum vlmt_record_type type)
{
    return &record_traits_by_type[(uint8_t)type];
}

static inline bool record_has_flag(enum vlmt_record_type type, enum record_flag flag)
{
    return record_traits(type)->flags & flag;
}

static inline bool record_is_definition(const struct record *record)
{
    return record_traits(record->type)->role == RECORD_DEFINITION;
}

static inline bool record_outlasts_thinning(const struct record *record)
{
    return record_is_definition(record) || record_traits(record->type)->role == RECORD_STANDING;
}

/* The ordinal of the device that `record` names, unchecked, or else VLMT_MAX_DEVICES. */
static inline uint64_t record_device(const struct record *record)
{
    unsigned field = record_traits(record->type)->device_field;
    return field ? record->field[__builtin_ctz(field)] : VLMT_MAX_DEVICES;
}

/* The `call` of a failure that PyTorch reported. */
#define RECORD_TORCH_CALL "PyTorch's allocator"
