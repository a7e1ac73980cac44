/* Whatever prints an exception asks for its text, with the GIL, and while its traceback still holds
 * the frames and their variables. So the tracer stands in for the `tp_str` of the built-in classes,
 * before the interpreter starts and the other classes inherit it. The text itself is never read. */
#include "interpose/entry/exceptions.h"

#include <dlfcn.h>

#include "common/base/text.h"
#include "common/settings/settings.h"
#include "interpose/base/state.h"
#include "interpose/base/thread.h"
#include "interpose/observe/observe.h"
#include "interpose/session/session.h"
#include "interpose/stacks/python/objects.h"
#include "interpose/stacks/python/python.h"

/* Those that have a `tp_str` of their own, and that an engine may die of. */
#define CLASSES(X) \
    X(BaseException) X(AttributeError) X(ImportError) X(KeyError) X(NameError) X(OSError)

typedef void *str_function(void *exception);

static struct interpreter interpreter;

/* By `traceback`, which logging uses too, or by the interpreter for an exception that nothing has
 * caught. A class's own __str__ may lie between. */
static bool is_being_printed(void)
{
    const struct interpreter *in = &interpreter;
    const struct python_frame *frame = python_top_frame();
    if (frame && python_is_named(frame, "__str__"))
        frame = python_caller(frame);
    const void *code = frame ? code_of(in, frame) : NULL;
    return !code ||
           text_matches("*excepthook", ascii_of(in, POINTER(code, in->layout.code_name))) ||
           text_matches("_some_str|_safe_string",
                        ascii_of(in, POINTER(code, in->layout.code_name)));
}

static void see(const void *exception)
{
    const struct interpreter *in = &interpreter;
    const void *traceback = POINTER(exception, in->layout.exception_traceback);
    if (thread.is_inside || state_tracing == TRACING_OFF || !traceback || !in->is_initialized() ||
        strcmp(POINTER(POINTER(traceback, OBJECT_TYPE), TYPE_NAME), "traceback") != 0 ||
        text_matches("KeyboardInterrupt|SystemExit",
                     POINTER(POINTER(exception, OBJECT_TYPE), TYPE_NAME)))
        return;
    struct visit visit;
    thread_step_in(&visit);
    enum refusal refusal = observe_refusal(in, traceback);
    if (refusal ? session_start() : state_is_tracing()) {
        python_discover(loader_counts().loads);
        if (python_interpreter() && (refusal || is_being_printed()))
            observe_exception(in, exception, refusal);
    }
    thread_step_out(&visit);
}

#define STAND_IN(name)                       \
    static str_function *real_##name;        \
    static void *str_of_##name(void *object) \
    {                                        \
        see(object);                         \
        return real_##name(object);          \
    }
CLASSES(STAND_IN)

static void stand_in(const char *symbol, str_function **real, str_function *ours)
{
    char *const *type = loader_find(RTLD_DEFAULT, symbol, NULL);
    str_function **slot = type && *type ? (str_function **)(*type + TYPE_STR) : NULL;
    if (slot && (*real = *slot))
        *slot = ours;
}

void exceptions_set_up(void)
{
    bool is_allowed;
    setting_switch(SETTING_PYTHON, &is_allowed);
    if (!is_allowed || state_tracing == TRACING_OFF || !python_describe_linked(&interpreter) ||
        interpreter.is_initialized())
        return;
#define INSTALL(name) stand_in("PyExc_" #name, &real_##name, str_of_##name);
    CLASSES(INSTALL)
}
