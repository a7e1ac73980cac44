/* Python stacks, read straight from the interpreter's structures. */
#include "interpose/stacks/python/python.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/engines/places.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/thread.h"
#include "interpose/facts/packages.h"
#include "interpose/facts/process_info.h"
#include "interpose/journal/journal.h"
#include "interpose/stacks/intern.h"
#include "interpose/stacks/python/code_watch.h"
#include "interpose/stacks/python/fingerprint.h"

/* Of a deeper stack the middle is left out: the phase is told inside, and the stage outside. */
enum {
    INNER_FRAMES = 384,
    OUTER_FRAMES = 128,
    MAX_TEXT_BYTES = 1024,
    STATE_HEAD_BYTES = 256, /* of a thread state, among which is its thread's id */
};

struct judgement {
    struct verdict verdict;
    bool is_made : 1, has_settings : 1, is_encoder : 1, is_simulators : 1;
    uint16_t class_hash; /* 0 with no class */
};

static struct {
    bool is_allowed;
    const struct rules *rules;
    _Atomic(struct judgement) *judgements; /* by frame id */
    _Atomic bool *looked_at;               /* by the id of a stack that ends in a place */
    _Atomic bool is_found;
    _Atomic uint64_t searched_loads;
    _Atomic(const struct interpreter *) known;
    _Atomic bool has_first;
    struct interpreter first; /* nearly always the known one */
} python HOT;

void python_set_up(bool is_allowed, const struct rules *rules)
{
    python.rules = rules;
    python.judgements = calloc(INTERN_MAX_ID + 1, sizeof *python.judgements);
    python.looked_at = calloc(INTERN_MAX_ID + 1, sizeof *python.looked_at);
    python.is_allowed = is_allowed && python.judgements && python.looked_at;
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

static bool describe(const void *anchor, const char *version, struct interpreter *out)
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
    if (!layout || !found.thread_state || !found.is_initialized || !found.address_to_line)
        return false;
    found.layout = *layout;
    *out = found;
    return true;
}

bool python_describe_linked(struct interpreter *out)
{
    void *anchor = loader_find(RTLD_DEFAULT, "Py_GetVersion", NULL);
    return anchor && describe(anchor, ((const char *(*)(void))anchor)(), out);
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
    struct interpreter found, *interpreter = NULL;
    if (describe(anchor, version, &found))
        interpreter =
            atomic_exchange(&python.has_first, true) ? malloc(sizeof found) : &python.first;
    if (interpreter) {
        *interpreter = found;
        code_watch_set_up(interpreter);
        python.known = interpreter;
    }
    if (atomic_exchange(&python.is_found, true))
        return;
    const char *build = strstr(version, "free-threading") ? " (free-threaded)" : "";
    version[strcspn(version, " ")] = '\0';
    process_info_record_fact("python", version);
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

const struct interpreter *python_interpreter(void)
{
    return known();
}

const struct python_frame *python_caller(const struct python_frame *frame)
{
    return caller_of(known(), frame);
}

const struct rules *python_rules(void)
{
    return python.rules;
}

bool python_is_named(const struct python_frame *frame, const char *function)
{
    return !strcmp(ascii_of(known(), POINTER(code_of(known(), frame), known()->layout.code_name)),
                   function);
}

/* Since 3.11 the main thread's state is in the interpreter's own image, and is never freed. So that
 * thread need not ask again, which takes it through several cold pages. */
__attribute__((noinline)) static const void *ask_for_frames(const struct interpreter *in)
{
    const void *state = in->thread_state();
    bool is_lasting = (uintptr_t)state - in->span.start < in->span.end - in->span.start;
    thread.python_state = NULL;
    for (uint16_t at = 0; is_lasting && !thread.python_state && at < STATE_HEAD_BYTES; at += 8)
        if (FIELD(uintptr_t, state, at) == (uintptr_t)pthread_self()) {
            thread.python_state = state;
            thread.python_owner = (uintptr_t)pthread_self();
            thread.python_owner_at = at;
        }
    const void *frames =
        state ? __atomic_load_n((void *const *)((const char *)state + in->layout.state_frame),
                                __ATOMIC_ACQUIRE)
              : NULL;
    /* Shutdown clears this flag, and then frees the states of daemon threads, but not their frames.
     * So what was read is good if the flag is still set. */
    return in->is_initialized() ? frames : NULL;
}

/* The state may have passed to another thread, so its owner is checked after its frames are read.
 */
static const void *own_frames(const struct interpreter *in)
{
    const char *state = thread.python_state;
    if (state) {
        const void *frames =
            __atomic_load_n((void *const *)(state + in->layout.state_frame), __ATOMIC_ACQUIRE);
        if (frames && FIELD(uintptr_t, state, thread.python_owner_at) == thread.python_owner)
            return frames;
    }
    return ask_for_frames(in);
}

const struct python_frame *python_last_frame(void)
{
    const struct interpreter *in = known();
    const void *frame = in && in->is_initialized() ? own_frames(in) : NULL;
    if (frame && in->layout.cframe_frame >= 0)
        frame = POINTER(frame, in->layout.cframe_frame);
    return frame;
}

const struct python_frame *python_top_frame(void)
{
    const void *frame = python_last_frame();
    return first_visible(known(), frame);
}

uint64_t python_fingerprint(const struct python_frame *top, uint64_t seed)
{
    return fingerprint_frames(known(), top, seed);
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
                                    int instruction, struct scratch *scratch)
{
    const void *code = code_of(in, frame), *type = class_of(in, frame, code);
    const char *class_name = type ? POINTER(type, TYPE_NAME) : NULL;
    int line = in->address_to_line(code, instruction);
    uint32_t id = intern_frame(&(struct frame_key){
        .kind = VLMT_FRAME_PYTHON,
        .function = intern_text(in, POINTER(code, in->layout.code_name), scratch->function),
        .file = intern_text(in, POINTER(code, in->layout.code_file), scratch->file),
        .line = line > 0 ? (uint64_t)line : 0,
        .class_name = intern_string(class_name),
    });

    struct judgement judgement = python.judgements[id];
    if (id && !judgement.is_made) {
        const char *subjects[SUBJECT_COUNT] = {scratch->function, class_name, scratch->file};
        unsigned uses = places_uses(scratch->function, class_name, scratch->file);
        python.judgements[id] = (struct judgement){
            rules_match(python.rules, subjects),
            true,
            uses & PLACE_HAS_SETTINGS,
            uses & PLACE_HAS_ENCODER,
            strstr(scratch->file, "/vlmtrace-sim/python/") != NULL,
            class_name ? (uint16_t)hash_bytes(class_name, strlen(class_name)) | 1 : 0};
        packages_see_source(scratch->file);
    }
    return id;
}

/* Takes each frame, from the outermost. A pass enters by the first model; a load by the last
 * loader, or else by the first method that makes weights. */
static void look_for_entry(struct judgement judgement, struct stack_entry here,
                           struct stack_entry *entry, bool *is_settled)
{
    enum frame_role role = verdict_value(judgement.verdict, VERB_ROLE);
    here.site = (uint32_t)hash_mix(here.site, judgement.class_hash) | 1;
    here.is_load =
        role == FRAME_LOADER ||
        (judgement.class_hash && verdict_value(judgement.verdict, VERB_PHASE) == PHASE_WEIGHTS);
    if (!*is_settled &&
        (role == FRAME_MODEL || role == FRAME_LOADER || (here.is_load && !entry->site)))
        *entry = here;
    *is_settled |= role == FRAME_MODEL || role == FRAME_RECOMPUTATION;
}

uint32_t python_intern(const struct python_frame *top, uint32_t caller, struct verdict *verdict,
                       struct stack_entry *entry, uint32_t *encoder)
{
    const struct interpreter *in = known();
    struct scratch *scratch = malloc(sizeof *scratch);
    if (!scratch)
        return 0;

    code_watch_frames(in, top);
    size_t depth = 0, count = 0, index = 0;
    for (const void *frame = top; frame; frame = caller_of(in, frame))
        depth++;
    for (const void *frame = top; frame && index < depth; frame = caller_of(in, frame), index++) {
        if (index < INNER_FRAMES || index + OUTER_FRAMES >= depth)
            scratch->frames[count++] = intern_python_frame(
                in, frame, instruction_of(in, frame, code_of(in, frame)), scratch);
        else if (index == INNER_FRAMES)
            scratch->frames[count++] = intern_frame(
                &(struct frame_key){VLMT_FRAME_PYTHON, .function = intern_string("...")});
    }
    uint32_t callers = 0; /* unlike `caller`, the same whether autograd is on or off */
    bool was_encoder = false;
    for (bool is_settled = depth > INNER_FRAMES + OUTER_FRAMES; count--;) {
        struct judgement judgement = python.judgements[scratch->frames[count]];
        if (judgement.is_simulators) /* a real run has no such frame */
            continue;
        look_for_entry(judgement, (struct stack_entry){callers, .depth = (uint16_t)count}, entry,
                       &is_settled);
        callers = (uint32_t)(hash_mix(callers, scratch->frames[count]) >> 16);
        *verdict = verdict_nest(*verdict, judgement.verdict);
        if (!(caller = intern_stack(caller, scratch->frames[count])))
            break;
        if (judgement.has_settings && !atomic_exchange(&python.looked_at[caller], true))
            thread.is_look_due = true;
        *encoder = judgement.is_encoder || was_encoder ? caller : *encoder;
        was_encoder = judgement.is_encoder;
    }
    entry->path = (uint16_t)callers;
    free(scratch);
    return caller;
}

uint32_t python_intern_traceback(const void *traceback)
{
    const struct interpreter *in = known();
    struct scratch *scratch = in ? malloc(sizeof *scratch) : NULL;
    uint32_t stack = 0;
    size_t left = 0;
    for (const void *at = traceback; at; at = POINTER(at, TRACEBACK_NEXT))
        left++;
    for (size_t depth = 0; scratch && left--; traceback = POINTER(traceback, TRACEBACK_NEXT)) {
        int instruction = FIELD(int, traceback, TRACEBACK_INSTRUCTION);
        if (depth++ < OUTER_FRAMES || left < INNER_FRAMES)
            stack = intern_stack(stack, intern_python_frame(in, frame_of_traceback(in, traceback),
                                                            instruction, scratch));
    }
    free(scratch);
    return stack;
}

AT_FORK_RESET(python);
