/* The table of record types. A type that has no row here does not compile. */
#include "common/format/traits.h"

#define FIELD(member) \
    (1 << (offsetof(struct record, member) - offsetof(struct record, field)) / sizeof(uint64_t))
#define DEVICE(member) .device_field = FIELD(member.device)
#define STACK(member) .stack_field = FIELD(member.stack)

enum {
    TIMED = RECORD_IS_TIMED,
    IN_STATE = RECORD_IN_STATE,
    MOVES = RECORD_MOVES_BLOCKS,
    USES = RECORD_USES_DEVICE,
    SAMPLE = RECORD_IS_SAMPLE,
};

/* X(type, name, role, text, flags, fields...) */
/* clang-format off */
#define RECORD_TYPES(X) \
    X(CLOCK,        "clock",        STAMP,      NO_TEXT,       0) \
    X(TICK,         "tick",         STAMP,      NO_TEXT,       0) \
    X(THREAD,       "thread",       STAMP,      NO_TEXT,       0) \
    X(STRING,       "string",       DEFINITION, TEXT_STRING,   0) \
    X(FRAME,        "frame",        DEFINITION, NO_TEXT,       0, \
      .string_fields = FIELD(frame.function) | FIELD(frame.file) | FIELD(frame.class_name)) \
    X(STACK,        "stack",        DEFINITION, NO_TEXT,       0, \
      .stack_field = FIELD(stack.caller)) \
    X(INFO,         "info",         DEFINITION, TEXT_FACT,     0) \
    X(RULES,        "rules",        DEFINITION, TEXT_RULES,    0) \
    X(NOTE,         "note",         DEFINITION, TEXT_SENTENCE, 0) \
    X(MARK,         "mark",         EVENT,      TEXT_MARK,     0) \
    X(DEVICE,       "device",       DEFINITION, NO_TEXT,       USES, DEVICE(device), \
      .string_fields = FIELD(device.uuid) | FIELD(device.name)) \
    X(ALLOC,        "alloc",        EVENT,      NO_TEXT,       TIMED | MOVES | USES, \
      DEVICE(alloc), STACK(alloc), .string_fields = FIELD(alloc.call)) \
    X(FREE,         "free",         EVENT,      NO_TEXT,       TIMED | MOVES) \
    X(FREE_FAILED,  "free failed",  EVENT,      NO_TEXT,       TIMED | MOVES) \
    X(MAP,          "map",          EVENT,      NO_TEXT,       TIMED | MOVES) \
    X(UNMAP,        "unmap",        EVENT,      NO_TEXT,       TIMED | MOVES) \
    X(RETAIN,       "retain",       EVENT,      NO_TEXT,       TIMED) \
    X(TENSOR,       "tensor",       EVENT,      NO_TEXT,       USES, \
      DEVICE(tensor), STACK(tensor)) \
    X(TENSOR_FREE,  "tensor free",  EVENT,      NO_TEXT,       0) \
    X(FAILURE,      "failure",      EVENT,      NO_TEXT,       TIMED | USES, \
      DEVICE(failure), STACK(failure), .string_fields = FIELD(failure.call)) \
    X(READING,      "reading",      EVENT,      NO_TEXT,       TIMED | USES, \
      DEVICE(reading), STACK(reading)) \
    X(POOL,         "pool",         EVENT,      NO_TEXT,       TIMED | MOVES | USES | IN_STATE, \
      DEVICE(pool)) \
    X(GRAPH_MEMORY, "graph memory", EVENT,      NO_TEXT,       TIMED | MOVES | USES | IN_STATE, \
      DEVICE(graph), STACK(graph)) \
    X(CONTEXT,      "context",      EVENT,      NO_TEXT,       TIMED | USES | IN_STATE, \
      DEVICE(context), STACK(context)) \
    X(CONTEXT_END,  "context end",  EVENT,      NO_TEXT,       TIMED | MOVES, DEVICE(context)) \
    X(CAPTURE,      "capture",      EVENT,      NO_TEXT,       TIMED | IN_STATE, STACK(capture)) \
    X(CAPTURE_END,  "capture end",  EVENT,      NO_TEXT,       TIMED) \
    X(CHECKPOINT,   "checkpoint",   STANDING,   TEXT_FILE_PIECE, TIMED) \
    X(VISIBLE,      "visible",      STANDING,   NO_TEXT,       TIMED | SAMPLE, DEVICE(visible), \
      .string_fields = FIELD(visible.uuid) | FIELD(visible.name)) \
    X(NEIGHBOUR,    "neighbour",    STANDING,   TEXT_PROCESS_NAME, TIMED | SAMPLE, \
      DEVICE(neighbour)) \
    X(NEIGHBOURS,   "neighbours",   STANDING,   NO_TEXT,       TIMED | SAMPLE | USES, \
      DEVICE(neighbours)) \
    X(HOST,         "host",         EVENT,      NO_TEXT,       TIMED | SAMPLE) \
    X(STATE,        "state",        STATE,      NO_TEXT,       IN_STATE) \
    X(BIRTH,        "birth",        STATE,      NO_TEXT,       IN_STATE) \
    X(LIVE_BLOCK,   "live block",   STATE,      NO_TEXT,       IN_STATE, \
      DEVICE(live), STACK(live)) \
    X(LIVE_RANGE,   "live range",   STATE,      NO_TEXT,       IN_STATE) \
    X(LIVE_TENSOR,  "live tensor",  STATE,      NO_TEXT,       IN_STATE, \
      DEVICE(live), STACK(live)) \
    X(STATE_END,    "state end",    STATE,      NO_TEXT,       IN_STATE | MOVES) \
    X(PASS,         "pass",         EVENT,      NO_TEXT,       0, STACK(pass)) \
    X(LOAD,         "load",         EVENT,      NO_TEXT,       0, STACK(load), \
      .string_fields = FIELD(load.class_name)) \
    X(ARGUMENT,     "argument",     EVENT,      NO_TEXT,       0, \
      .string_fields = FIELD(argument.name) | FIELD(argument.owner)) \
    X(OPTIMIZER,    "optimizer",    EVENT,      NO_TEXT,       0, \
      .string_fields = FIELD(optimizer.class_name)) \
    X(MODEL_FILE,   "model file",   STANDING,   NO_TEXT,       TIMED) \
    X(RAISE,        "raise",        EVENT,      NO_TEXT,       TIMED, STACK(raise), \
      .string_fields = FIELD(raise.class_name)) \
    X(INPUT,        "input",        EVENT,      TEXT_REQUESTS, 0) \
    X(STRETCH,      "stretch",      SUMMARY,    NO_TEXT,       0) \
    X(PHASES,       "phases",       SUMMARY,    NO_TEXT,       0) \
    X(POINT,        "point",        SUMMARY,    NO_TEXT,       USES, DEVICE(point)) \
    X(MODULE,       "module",       EVENT,      NO_TEXT,       0)
/* clang-format on */

#define ROW(type, name, role, text, ...) \
    [VLMT_##type] = {name, RECORD_##role, RECORD_##text, .flags = __VA_ARGS__},
const struct record_traits record_traits_by_type[256] = {RECORD_TYPES(ROW)};

/* C can count an enum's members only through a switch. */
#pragma GCC diagnostic error "-Wswitch"
#define CASE(type, ...) case VLMT_##type:
__attribute__((unused)) static void every_type_has_a_row(enum vlmt_record_type type)
{
    switch (type) {
        RECORD_TYPES(CASE)
        break;
    }
}
