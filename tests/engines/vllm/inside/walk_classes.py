"""Prints how each multimodal model that vLLM registers builds its parts. Runs in vLLM's Python.

The truth is vLLM's own marks: `with self._mark_tower_model(...)` and `_mark_language_model`. From
each, the constructors are followed through their source down to those that make parameters. A line
is JSON: the model, the part, the call chain as FILE:CLASS:FUNCTION, the layer's name, and whether
vLLM can quantise it.
"""

import ast
import functools
import inspect
import json
import re
import sys
import textwrap
from typing import NamedTuple

from torch import nn
from vllm.model_executor.models import registry
from vllm.model_executor.models.utils import make_layers, maybe_prefix

MAX_DEPTH = 12
LEAVES = ("/torch/nn/", "/vllm/model_executor/layers/")
MAKES_PARAMETERS = re.compile(
    r"(?!.*Rotary).*(Linear|Embedding|LMHead|Conv|MoE|MultiheadAttention)"
)


class Place(NamedTuple):
    """Where the walk is. `targets` are the classes that a mark names, with their parts."""

    part: str | None = None
    targets: dict = {}
    chain: tuple = ()
    prefix: str = ""
    is_quantised: bool = True


@functools.cache
def _tree(function):
    try:
        return ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return None


def _value(node, function, owner):
    """What a name or a dotted name in a function's source stands for, or None."""
    if isinstance(node, ast.Name):
        if node.id in ("self", "cls"):
            return owner
        arguments = inspect.signature(function).parameters
        return (
            arguments[node.id].default
            if node.id in arguments
            else function.__globals__.get(node.id)
        )
    if not isinstance(node, ast.Attribute):
        return None
    if ast.unparse(node.value) == "super()" and owner:
        name = function.__qualname__.partition(".")[0]
        names = [base.__name__ for base in owner.__mro__]
        later = owner.__mro__[names.index(name) + 1 :] if name in names else ()
        return next((vars(base)[node.attr] for base in later if node.attr in vars(base)), None)
    return getattr(_value(node.value, function, owner), node.attr, None)


def _text(node, prefix):
    """The name that an expression makes of `prefix`. Any other variable counts as an index."""
    if isinstance(node, ast.Constant):
        return str(node.value)
    if ast.unparse(node) in ("prefix", "self.prefix"):
        return prefix
    if isinstance(node, ast.FormattedValue):
        return _text(node.value, prefix)
    if isinstance(node, ast.JoinedStr):
        return "".join(_text(piece, prefix) for piece in node.values)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _text(node.left, prefix) + _text(node.right, prefix)
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "maybe_prefix":
        pieces = [*node.args, *(keyword.value for keyword in node.keywords)]
        return maybe_prefix(*(_text(piece, prefix) for piece in pieces))
    return "0"


def _prefix_given(call, prefix):
    given = [keyword.value for keyword in call.keywords if keyword.arg in ("prefix", None)]
    given += [node for node in call.args if "prefix" in ast.unparse(node)]
    return _text(given[0], prefix) if given else ""


def _part_of(modalities):
    names = {node.value for node in ast.walk(modalities) if isinstance(node, ast.Constant)}
    if not names:
        return None
    return "audio" if names == {"audio"} else "either" if "audio" in names else "vision"


def _marked(call, function, owner, place):
    """The place inside `with call:`."""
    name = getattr(getattr(call, "func", None), "attr", "")
    if not name.startswith("_mark_"):
        return place
    given = {keyword.arg: keyword.value for keyword in call.keywords}
    if name == "_mark_composite_model":
        towers = given["tower_targets"]
        targets = list(zip(map(_part_of, towers.keys), towers.values, strict=True))
        targets.append(("llm", given["language_targets"]))
    else:
        is_llm = name == "_mark_language_model"
        part = "llm" if is_llm else _part_of(given.get("modalities") or call.args[1])
        if "targets" not in given:
            return place._replace(part=part)
        targets = [(part, given["targets"])]
    parts = {
        _value(node, function, owner): part
        for part, classes in targets
        for node in getattr(classes, "elts", [classes])
    }
    return place._replace(targets=place.targets | parts)


def _calls(node, function, owner, place):
    """Each call under `node`, with its place."""
    if isinstance(node, ast.With):
        place = _marked(node.items[0].context_expr, function, owner, place)
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "make_layers":
        frame = f"{make_layers.__code__.co_filename}::make_layers"
        prefix = f"{_prefix_given(node, place.prefix)}.0"
        place = place._replace(chain=(*place.chain, frame), prefix=prefix)
    elif isinstance(node, ast.Call):
        yield node, place
    for child in ast.iter_child_nodes(node):
        yield from _calls(child, function, owner, place)


def _undecorated(function):
    """support_torch_compile puts a constructor of its own around the class's."""
    function = inspect.unwrap(function)
    if "old_init" not in getattr(getattr(function, "__code__", None), "co_freevars", ()):
        return function
    return _undecorated(inspect.getclosurevars(function).nonlocals["old_init"])


def leaves(function, owner, place):
    """The place of each module with parameters that a function makes."""
    function = _undecorated(function)
    if not inspect.isfunction(function):
        return
    file, name = function.__code__.co_filename, owner.__name__ if owner else ""
    frame = f"{file}:{name}:{function.__code__.co_name}"
    if frame in place.chain or len(place.chain) == MAX_DEPTH:
        return
    place = place._replace(chain=(*place.chain, frame))
    if function.__name__ == "init_vllm_registered_model":
        yield place._replace(prefix=maybe_prefix(place.prefix, "model.layers.0.mlp.down_proj"))
    elif any(folder in file for folder in LEAVES):
        if MAKES_PARAMETERS.match(name):
            is_linear = "/vllm/" in file and "Linear" in name
            yield place._replace(is_quantised=place.is_quantised and is_linear)
    elif _tree(function):
        for call, here in _calls(_tree(function), function, owner, place):
            yield from _leaves_of_call(call, _value(call.func, function, owner), owner, here)


def _leaves_of_call(call, callee, owner, place):
    place = place._replace(prefix=_prefix_given(call, place.prefix))
    if inspect.isclass(callee) and issubclass(callee, nn.Module):
        is_quantised = place.is_quantised and "config" in ast.unparse(call)
        place = place._replace(
            part=place.targets.get(callee, place.part), is_quantised=is_quantised
        )
        yield from leaves(callee.__init__, callee, place)
    elif inspect.isfunction(callee) and callee.__module__.startswith(("vllm", "transformers")):
        is_method = list(inspect.signature(callee).parameters)[:1] == ["self"]
        yield from leaves(callee, owner if is_method else None, place)


def _versions(model):
    """A class with a __new__ of its own stands for others of its file, by their version."""
    if "__new__" not in vars(model):
        return [model]
    classes = vars(sys.modules[model.__module__]).items()
    return [found for name, found in classes if re.fullmatch(rf"{model.__name__}\d_\d", name)]


def main():
    for architecture in registry._MULTIMODAL_MODELS:
        try:
            model = registry.ModelRegistry.models[architecture].load_model_cls()
        except ImportError as error:
            print(f"{architecture} needs what is not installed: {error}", file=sys.stderr)
            continue
        for version in _versions(model):
            for place in leaves(version.__init__, version, Place()):
                row = {"model": version.__name__, "part": place.part, "chain": place.chain}
                print(json.dumps(row | {"layer": place.prefix, "is_quantised": place.is_quantised}))


if __name__ == "__main__":
    main()
