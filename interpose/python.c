/* Python stacks, read straight from the interpreter's structures. */
#include "interpose/python.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/hash.h"
#include "common/text.h"
#include "interpose/identity.h"
#include "interpose/intern.h"
#include "interpose/journal.h"
#include "interpose/packages.h"
#include "interpose/python_layout.h"

/* Of a deeper stack the middle is left out: the phase is told inside, and the stage outside. */
enum {
    INNER_FRAMES = 384,
    OUTER_FRAMES = 128,
    MAX_TEXT_BYTES = 1024
};

struct interpreter {
    struct python_layout layout;
    struct span span;
    const void *code_type, *cell_type;
    /* None of these needs the GIL. */
    void *(*thread_state)(void);
    int (*is_initialized)(void);
    int (*address_to_line)(const void *code, int offset);
};

static struct {
    bool is_allowed;
    const struct rules *rules;
    struct judgement {
        _Atomic bool is_made;
        _Atomic struct verdict verdict;
    } * judgements; /* by frame id */
    _Atomic bool is_found;
    _Atomic uint64_t searched_loads;
    _Atomic(const struct interpreter *) known;
} python;

#define INLINE __attribute__((always_inline)) static inline
#define FIELD(type, object, offset) (*(type const *)((const char *)(object) + (offset)))
#define POINTER(object, offset) FIELD(const void *, object, offset)

void python_set_up(bool is_allowed, const struct rules *rules)
{
    python.rules = rules;
    python.judgements = calloc(INTERN_MAX_ID + 1, sizeof *python.judgements);
    python.is_allowed = is_allowed && python.judgements;
}

/* A pre-release may yet move its fields, and a free-threaded build has other objects altogether. */
static const struct python_layout *layout_for(const char *version, const void *code_type)
{
    char *rest;
    if (strncmp(version, "3.", 2) != 0 || !code_type || strstr(version, "free-threading"))
        return NULL;
    long minor = strtol(version + 2, &rest, 10);
    rest += strspn(rest, ".0123456789");
    for (size_t i = 0; i < COUNT(python_layouts) && *rest != 'a' && *rest != 'b'; i++)
        if (python_layouts[i].minor == minor &&
            python_layouts[i].code_size == FIELD(int64_t, code_type, TYPE_BASIC_SIZE))
            return &python_layouts[i];
    return NULL;
}

static void *find(const char *library, const char *name)
{
    return *library ? loader_find_in(library, name, NULL) : loader_find(RTLD_DEFAULT, name, NULL);
}

static struct interpreter *describe(const void *anchor, const char *version)
{
    const char *library = loader_path_of(anchor);
    struct interpreter found = {
        .span = loader_span_of(anchor),
        .code_type = find(library, "PyCode_Type"),
        .cell_type = find(library, "PyCell_Type"),
        .thread_state = (void *(*)(void))find(library, "PyGILState_GetThisThreadState"),
        .is_initialized = (int (*)(void))find(library, "Py_IsInitialized"),
        .address_to_line = (int (*)(const void *, int))find(library, "PyCode_Addr2Line"),
    };
    /* A program that links libpython may hold its own copies of the type objects. */
    const void *code_type = find("", "PyCode_Type"), *cell_type = find("", "PyCell_Type");
    found.code_type = code_type ? code_type : found.code_type;
    found.cell_type = cell_type ? cell_type : found.cell_type;

    const struct python_layout *layout = layout_for(version, found.code_type);
    struct interpreter *copy = NULL;
    if (layout && found.thread_state && found.is_initialized && found.address_to_line &&
        (copy = malloc(sizeof *copy))) {
        found.layout = *layout;
        *copy = found;
    }
    return copy;
}

void python_discover(uint64_t loads)
{
    if (!python.is_allowed || python.is_found || python.searched_loads == loads)
        return;
    void *anchor = loader_find(RTLD_DEFAULT, "Py_GetVersion", NULL);
    if (!anchor)
        anchor = loader_find_anywhere("Py_GetVersion", NULL);
    if (!anchor) {
        python.searched_loads = loads;
        return;
    }

    /* Threads that get here together each do the work, so that none goes without its frames. */
    char version[128];
    snprintf(version, sizeof version, "%s", ((const char *(*)(void))anchor)());
    struct interpreter *interpreter = describe(anchor, version);
    if (interpreter)
        python.known = interpreter;
    if (atomic_exchange(&python.is_found, true))
        return;
    const char *build = strstr(version, "free-threading") ? " (free-threaded)" : "";
    version[strcspn(version, " ")] = '\0';
    identity_record_fact("python", version);
    if (!interpreter)
        journal_note(false,
                     "Python %s%s is not an interpreter that the tracer knows, so stacks have no "
                     "Python frames and most phases are unknown",
                     version, build);
}

static const struct interpreter *known(void)
{
    return atomic_load_explicit(&python.known, memory_order_acquire);
}

struct span python_span(void)
{
    return known()->span;
}

static const void *untagged(const void *reference)
{
    return (const void *)((uintptr_t)reference & ~(uintptr_t)REFERENCE_TAG_BITS);
}

INLINE const void *code_of(const struct interpreter *in, const void *frame)
{
    return untagged(POINTER(frame, in->layout.frame_code));
}

/* The offset in bytes of the instruction that the frame is running. */
INLINE int instruction_of(const struct interpreter *in, const void *frame, const void *code)
{
    const struct python_layout *layout = &in->layout;
    if (layout->minor < 11)
        return FIELD(int, frame, layout->frame_instruction) * (layout->minor == 10 ? 2 : 1);
    return (int)((uintptr_t)POINTER(frame, layout->frame_instruction) - (uintptr_t)code -
                 layout->code_size);
}

/* Tracebacks leave out the interpreter's own frames, and those still being set up. */
INLINE bool is_visible(const struct interpreter *in, const void *frame)
{
    const struct python_layout *layout = &in->layout;
    if (layout->minor < 11)
        return true;
    int owner = FIELD(uint8_t, frame, layout->frame_owner);
    const void *code = owner < OWNER_FIRST_INTERNAL ? code_of(in, frame) : NULL;
    return code && POINTER(code, OBJECT_TYPE) == in->code_type &&
           (owner == OWNER_GENERATOR ||
            instruction_of(in, frame, code) >= 2 * FIELD(int, code, layout->code_first_traceable));
}

static const void *first_visible(const struct interpreter *in, const void *frame)
{
    while (frame && !is_visible(in, frame))
        frame = POINTER(frame, in->layout.frame_previous);
    return frame;
}

static const void *caller_of(const struct interpreter *in, const void *frame)
{
    return first_visible(in, POINTER(frame, in->layout.frame_previous));
}

const struct python_frame *python_top_frame(void)
{
    /* Shutdown clears the flag before it frees the states of daemon threads. */
    const struct interpreter *in = known();
    const void *state = in && in->is_initialized() ? in->thread_state() : NULL;
    const void *frame = state ? POINTER(state, in->layout.state_frame) : NULL;
    if (frame && in->layout.cframe_frame >= 0)
        frame = POINTER(frame, in->layout.cframe_frame);
    return frame ? first_visible(in, frame) : NULL;
}

INLINE bool has_self(const struct interpreter *in, const void *code)
{
    const struct python_layout *layout = &in->layout;
    if (FIELD(int, code, layout->code_argument_count) < 1)
        return false;
    const void *name = POINTER(POINTER(code, layout->code_local_names), layout->tuple_items);
    return FIELD(int64_t, name, OBJECT_SIZE) == 4 &&
           !memcmp((const char *)name + layout->ascii_data, "self", 4);
}

/* Before 3.11, an argument that a closure uses moves to a cell after the locals. */
INLINE const void *old_cell_of_self(const struct interpreter *in, const void *frame,
                                    const void *code)
{
    const int64_t *arguments = POINTER(code, OLD_CODE_CELL_TO_ARGUMENT);
    int64_t count = FIELD(int64_t, POINTER(code, OLD_CODE_CELL_NAMES), OBJECT_SIZE);
    for (int64_t i = 0; arguments && i < count; i++)
        if (arguments[i] == 0)
            return POINTER(frame, in->layout.frame_locals +
                                      8 * (FIELD(int, code, OLD_CODE_LOCAL_COUNT) + i));
    return NULL;
}

INLINE const void *class_of(const struct interpreter *in, const void *frame, const void *code)
{
    if (!has_self(in, code))
        return NULL;
    uintptr_t reference = FIELD(uintptr_t, frame, in->layout.frame_locals);
    const void *self = reference & 2 /* a tagged integer */ ? NULL : untagged((void *)reference);
    if (!self && in->layout.minor < 11)
        self = old_cell_of_self(in, frame, code);
    if (self && POINTER(self, OBJECT_TYPE) == in->cell_type)
        self = POINTER(self, CELL_VALUE);
    return self ? POINTER(self, OBJECT_TYPE) : NULL;
}

static const char *characters_of(const struct interpreter *in, const void *string)
{
    unsigned state = FIELD(unsigned, string, STRING_STATE);
    if (!(state & STRING_IS_COMPACT)) /* an instance of a subclass of str */
        return POINTER(string, in->layout.compact_data);
    return (const char *)string +
           (state & STRING_IS_ASCII ? in->layout.ascii_data : in->layout.compact_data);
}

/* A file's name may have no cached hash, and generated ones differ near their ends. The 16 bytes
 * before the end of a short one are of its own header. */
static inline uint64_t file_mark(const struct python_layout *layout, const void *file)
{
    uint64_t length = FIELD(uint64_t, file, OBJECT_SIZE), tail[2];
    memcpy(tail, (const char *)file + layout->ascii_data + length - sizeof tail, sizeof tail);
    return tail[0] * 0xff51afd7ed558ccdU + tail[1];
}

__attribute__((noinline)) static uint64_t odd_file_mark(const struct interpreter *in,
                                                        const void *file)
{
    const char *characters = characters_of(in, file);
    uint64_t width = FIELD(unsigned, file, STRING_STATE) >> STRING_KIND_SHIFT & 7;
    uint64_t size = characters ? width * FIELD(uint64_t, file, OBJECT_SIZE) : 0,
             tail = size < 32 ? size : 32;
    return tail ? hash_bytes(characters + size - tail, tail) : 0;
}

/* Addresses are not enough: a freed code object or class is soon followed by another in its place.
 * This runs for every frame of every tensor, so `layout` is a constant in each copy of it. */
INLINE uint64_t fingerprint(const struct interpreter *known, const struct python_layout *layout,
                            const void *frame, uint64_t hash)
{
    const struct interpreter *in = &(struct interpreter){*layout, .code_type = known->code_type,
                                                         .cell_type = known->cell_type};
    for (; frame; frame = POINTER(frame, layout->frame_previous)) {
        if (!is_visible(in, frame))
            continue;
        const void *code = code_of(in, frame), *type = class_of(in, frame, code);
        const void *file = POINTER(code, layout->code_file);
        uint64_t place = (uint64_t)FIELD(uint32_t, code, layout->code_first_line) << 48 ^
                         (uint64_t)instruction_of(in, frame, code) << 30 ^ (uintptr_t)code;
        uint64_t names = FIELD(uint64_t, POINTER(code, layout->code_name), STRING_HASH) +
                         (uintptr_t)file +
                         ((FIELD(unsigned, file, STRING_STATE) & STRING_IS_PLAIN) == STRING_IS_PLAIN
                              ? file_mark(layout, file)
                              : odd_file_mark(known, file));
        hash = hash_chain(hash, place * 0x100000001b3U + names);
        if (type)
            hash = hash_chain(hash, (uintptr_t)type ^
                                        (uint64_t)FIELD(uint32_t, type, TYPE_VERSION_TAG) << 32);
    }
    return hash_mix(hash, 0);
}

uint64_t python_fingerprint(const struct python_frame *top, uint64_t seed)
{
    const struct interpreter *in = known();
#define CASE(row) \
    case row:     \
        return fingerprint(in, &python_layouts[row], top, seed);
    switch (in->layout.minor - python_layouts[0].minor) {
        CASE(0)
        CASE(1)
        CASE(2)
        CASE(3) CASE(4) CASE(5) CASE(6) default : return fingerprint(in, &in->layout, top, seed);
    }
}

static char *put_utf8(char *out, uint32_t character)
{
    int extra = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *out++ = (char)(extra ? 0xff80U >> extra | character >> 6 * extra : character);
    while (extra--)
        *out++ = (char)(0x80 | (character >> 6 * extra & 0x3f));
    return out;
}

static uint32_t intern_text(const struct interpreter *in, const void *string,
                            char scratch[MAX_TEXT_BYTES])
{
    const char *characters = characters_of(in, string);
    int64_t length = characters ? FIELD(int64_t, string, OBJECT_SIZE) : 0;
    size_t width = FIELD(unsigned, string, STRING_STATE) >> STRING_KIND_SHIFT & 7;
    char *out = scratch;
    for (int64_t i = 0; i < length && width <= 4 && out < scratch + MAX_TEXT_BYTES - 4; i++) {
        uint32_t character = 0;
        memcpy(&character, characters + (size_t)i * width, width);
        out = put_utf8(out, character);
    }
    *out = '\0';
    return intern_string(scratch);
}

struct scratch {
    uint32_t frames[INNER_FRAMES + 1 + OUTER_FRAMES];
    char function[MAX_TEXT_BYTES], file[MAX_TEXT_BYTES];
};

static uint32_t intern_python_frame(const struct interpreter *in, const void *frame,
                                    struct scratch *scratch)
{
    const void *code = code_of(in, frame), *type = class_of(in, frame, code);
    const char *class_name = type ? POINTER(type, TYPE_NAME) : NULL;
    int line = in->address_to_line(code, instruction_of(in, frame, code));
    uint32_t id = intern_frame(&(struct frame_key){
        .kind = VLMT_FRAME_PYTHON,
        .function = intern_text(in, POINTER(code, in->layout.code_name), scratch->function),
        .file = intern_text(in, POINTER(code, in->layout.code_file), scratch->file),
        .line = line > 0 ? (uint64_t)line : 0,
        .class_name = intern_string(class_name),
    });

    struct judgement *judgement = &python.judgements[id];
    if (id && !judgement->is_made) {
        const char *subjects[SUBJECT_COUNT] = {scratch->function, class_name, scratch->file};
        judgement->verdict = rules_match(python.rules, subjects);
        judgement->is_made = true;
        packages_see_source(scratch->file);
    }
    return id;
}

uint32_t python_intern(const struct python_frame *top, uint32_t caller, struct verdict *verdict)
{
    const struct interpreter *in = known();
    struct scratch *scratch = malloc(sizeof *scratch);
    if (!scratch)
        return 0;

    size_t depth = 0, count = 0, index = 0;
    for (const void *frame = top; frame; frame = caller_of(in, frame))
        depth++;
    for (const void *frame = top; frame && index < depth; frame = caller_of(in, frame), index++) {
        if (index < INNER_FRAMES || index + OUTER_FRAMES >= depth)
            scratch->frames[count++] = intern_python_frame(in, frame, scratch);
        else if (index == INNER_FRAMES)
            scratch->frames[count++] = intern_frame(
                &(struct frame_key){VLMT_FRAME_PYTHON, .function = intern_string("...")});
    }
    while (count && (caller = intern_stack(caller, scratch->frames[--count])))
        *verdict = verdict_nest(*verdict, python.judgements[scratch->frames[count]].verdict);
    free(scratch);
    return caller;
}

void python_forget(void)
{
    memset(&python, 0, sizeof python);
}
