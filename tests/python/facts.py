"""Runs toy models. Each scene begins with a mark of its name."""

import collections
import gc
import threading
import weakref

from toy import mark, take, tensor, torch_fails
from toy_torch import (
    BFLOAT16,
    CPU,
    META,
    AdamW,
    Module,
    Optimizer,
    Tensor,
    set_grad_enabled,
    shaped,
)

segment = take(100)


def work():
    tensor(segment, 1)
    tensor(segment, -1)


def fail():
    torch_fails(30000)


def scene(function):
    mark(function.__name__)
    function()
    gc.collect()


class Layer(Module):
    def forward(self, hidden_states, then):
        work()
        then()


class Net(Module):
    def __init__(self):
        self.layers = [Layer(), Layer(), Layer()]

    @classmethod
    def from_pretrained(cls):
        tensor(segment + (50 << 20), 1, "weights")
        tensor(segment + (51 << 20), 1, "weights")
        return cls()

    def forward(self, input_ids, then=work, *rest, labels=None):
        for layer in self.layers:
            layer(shaped(2, 7, 64, requires_grad=True), then)


class Other(Net):
    pass


class Odd(Module):
    def forward(self, a, b=None, c=None, d=None, e=None, f=None, g=None, größe=None):
        work()


class Loop(Module):
    def forward(self, x):
        for _ in range(20):
            work()


class Shy(Module):
    def forward(self, gone, shared, kept):
        del gone
        work()
        return lambda: (self, shared)


@scene
def loads():
    Net.from_pretrained()
    Other.from_pretrained()


@scene
def passes():
    one, other = Net(), Other()
    for model, length in ((one, 7), (one, 8), (other, 9), (one, 10)):
        model(shaped(2, length))


@scene
def passes_with_one_stack():
    model = Net()
    for length in (7, 8, 9):
        set_grad_enabled(length > 7)
        model(shaped(2, length), lambda: None)


@scene
def an_operation_with_many_tensors():
    Loop()(shaped(3))


@scene
def autograd():
    for is_on in (False, True):
        set_grad_enabled(is_on)
        tensor(segment, 1)
        tensor(segment, -1)


@scene
def arguments():
    Net()(shaped(2, 7, is_old=True), labels=shaped(1, 2, 3, 4, 5, requires_grad=True))
    Shy()(shaped(1), shaped(2), shaped(3))


@scene
def no_tensors():
    subclass = type("Fake", (Tensor,), {})
    Odd()(shaped(), shaped(2, 0), shaped(*[2] * 6), shaped(2, table=8), shaped(2, kind=subclass))
    Odd()(Tensor(5e-320), Tensor(-1.0), Tensor(), type("Tensor", (), {})(), object(), 5, Tensor)
    Odd()(None, größe=shaped(4))


@scene
def failure():
    Net()(shaped(2, 7), fail)


class Counted(Module):
    def __init__(self, *parts, **parameters):
        self.training, self._parameters, self._buffers = True, parameters, {}
        self._modules = dict(enumerate(parts))

    def forward(self, then):
        work()
        return self._modules[0](then) if self._modules else then()

    def _apply(self):
        fail()


class Stage(Counted):
    pass


def counted():
    """Of 1,160 elements, since one tensor is there twice. 1,000 are trained."""
    tied = shaped(10, 100, requires_grad=True)
    stages = [Stage(weight=shaped(5, 10, dtype=BFLOAT16, device=CPU), bias=None) for _ in range(3)]
    model = Counted(*stages, None, embedding=tied, head=tied, scale=shaped())
    model._buffers["table"] = shaped(10, is_old=True)
    return model, tied


@scene
def counted_in_a_pass():
    counted()[0](fail)


@scene
def counted_as_it_moves():
    model = Counted(weight=shaped(7, device=META))
    model.training, model.name_or_path = False, "somewhere"
    model._apply()


@scene
def uncounted():
    for odd in (Shy(), Counted(weight=shaped(2, table=8)), Counted(weight=shaped(2, dtype=99))):
        Counted(odd, weight=shaped(2))._apply()
    Counted(*(Counted(weight=shaped(2)) for _ in range(5000)))._apply()


@scene
def in_a_local():
    optimizer = AdamW()
    fail()
    return optimizer


@scene
def in_a_closure():
    optimizer = AdamW()
    fail()
    return lambda: optimizer


@scene
def behind_another_base():
    optimizer = type("Mixed", (type("Mixin", (), {}), Optimizer), {})()
    fail()
    return optimizer


def trainer(count, base=object):
    class Trainer(base):
        def __init__(self):
            for index in range(count):
                setattr(self, f"setting_{index}", index)
            self.optimizer = AdamW()

        def run(self):
            fail()

    return Trainer()


@scene
def in_an_attribute():
    trainer(2).run()


@scene
def in_one_of_many_attributes():
    trainer(80).run()


@scene
def in_an_attribute_that_vars_has_seen():
    made = trainer(2)
    vars(made)
    made.run()


@scene
def in_an_attribute_of_a_built_in_types_subclass():
    trainer(2, collections.OrderedDict).run()
    trainer(2, list).run()


@scene
def on_a_small_stack():
    threading.stack_size(64 << 10)
    thread = threading.Thread(target=lambda: Net()(shaped(2, 7), trainer(2).run))
    thread.start()
    thread.join()


@scene
def dropped():
    made = trainer(2)
    kept = AdamW, weakref.ref(made.optimizer)
    del made.optimizer
    made.run()
    return kept


@scene
def on_the_backward_thread():
    (model, weight), optimizer = counted(), AdamW()
    optimizer.param_groups = [{"params": [weight, shaped(3)]}, {"params": [weight]}]
    fail()
    model(work)
    thread = threading.Thread(target=fail)
    thread.start()
    thread.join()


for index in range(1000):
    globals()[f"setting_{index}"] = str(index)
optimizer = AdamW()


@scene
def in_a_global():
    fail()
