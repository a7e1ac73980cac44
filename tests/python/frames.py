"""Allocates from many kinds of frame, and prints what `traceback` saw at each, keyed by size."""

import asyncio
import ctypes
import json
import sys
import threading
import traceback

# CDLL releases the GIL around each call, as PyTorch does.
cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
seen = {}


def class_of_self(frame):
    code = frame.f_code
    is_method = code.co_argcount and code.co_varnames[0] == "self" and "self" in frame.f_locals
    return type(frame.f_locals["self"]).__name__ if is_method else None


def witness():
    size = 4096 * (len(seen) + 1)
    seen[size] = [
        [frame.f_code.co_name, frame.f_code.co_filename, line, class_of_self(frame)]
        for frame, line in traceback.walk_stack(sys._getframe(1))
    ]
    return ctypes.c_size_t(size)


def allocate():
    assert cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), witness()) == 0


class Base:
    def __init__(self):
        allocate()

    def forward(self):
        allocate()

    def with_closure(self, other=None):
        def inner():
            allocate()
            return other, self

        inner()

    def forgetful(self):
        del self
        allocate()

    @staticmethod
    def static(this=None):
        allocate()

    @property
    def lazy(self):
        allocate()

    def __getitem__(self, index):
        allocate()


class Derived(Base):
    pass


class Größe视觉(Base):
    def méthode𠀀(self):
        allocate()


def generator():
    yield allocate()
    yield allocate()


async def coroutine():
    await asyncio.sleep(0)
    allocate()


def recurse(depth):
    return recurse(depth - 1) if depth else allocate()


def hot(cls, count):
    """Runs long enough to be specialised: a constructor then runs under a frame of CPython's."""
    for index in range(count):
        cls(index == count - 1)


class Sometimes:
    def __init__(self, is_last):
        if is_last:
            allocate()


def in_thread():
    cuda.cuCtxSetCurrent(context)
    allocate()


def short_lived_code():
    """Each code object and class is freed before the next, which tends to get its address."""
    for index in range(40):
        scope = {"allocate": allocate}
        source = f"class C{index:02}:\n def f{index % 2}(self):\n  allocate()\n"
        exec(compile(source, f"generated_{index // 4:02}.py", "exec"), scope)
        getattr(scope[f"C{index:02}"](), f"f{index % 2}")()
        scope.clear()
        __import__("gc").collect()


def reused_functions():
    """Likewise with no class, whose version would tell them apart."""
    for index in range(40):
        code = (lambda: allocate()).__code__.replace(co_name=f"f{index}", co_firstlineno=index + 1)
        type(allocate)(code, globals())()
        del code


def reused_classes():
    """A class that was written to has no version."""

    class Counting:
        def forward(self):
            type(self).calls = 1
            allocate()

    for index in range(20):
        type(f"Layer{index}", (Counting,), {})().forward()
        __import__("gc").collect()


def reused_frames():
    """Each stack has the last one's addresses, and differs only far from its top."""

    class Tower:
        def run(self, depth):
            return self.run(depth - 1) if depth else recurse(20)

    def in_closure(self):
        return (lambda: recurse(self and 20))()

    kinds = [type(name, (Tower,), {"closed": in_closure}) for name in ("Vision", "Language")]
    for kind in kinds:
        kind().run(0)
    for kind in kinds:
        kind().closed()
    same = kinds[0]()
    for same.__class__ in kinds:
        same.run(3)
    recurse(20)
    recurse(20)
    for depth in range(245, 258):  # where a stack becomes too deep to remember
        recurse(depth)

    def resumed():
        while True:
            yield recurse(5)

    shared = resumed()
    next(shared)
    shared.send(None)
    sorted([shared], key=next)


def reused_names():
    """Files differ far from their ends, and a name that is no identifier has no hash yet."""
    for index in range(20):
        exec(compile("allocate()", f"/models/{index:02}/snapshots/{'0' * 40}/model.py", "exec"))
    code = (lambda: allocate()).__code__
    for index in range(20):
        type(allocate)(code.replace(co_name=f"layer-{index}"), globals())()


def reused_lines():
    for index in range(20):
        exec("\n" * index + "allocate()", globals())


def main():
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxSetCurrent(context)

    for instance in [cls() for cls in (Base, Derived, Größe视觉)]:
        instance.forward()
        instance.with_closure()
    instance.méthode𠀀()
    instance.forgetful()
    instance.static(instance)
    _ = instance.lazy, instance[0]
    list(generator())
    sorted([1], key=lambda _: allocate())
    asyncio.run(coroutine())
    recurse(300)
    hot(Sometimes, 5000)
    short_lived_code()
    reused_functions()
    reused_classes()
    reused_frames()
    reused_names()
    reused_lines()
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
    try:
        raise ValueError
    except ValueError:
        allocate()
    if "--deep" in sys.argv:
        sys.setrecursionlimit(5000)
        recurse(3000)
    json.dump(seen, sys.stdout)


main()
