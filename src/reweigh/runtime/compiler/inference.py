"""Type inference that remembers its results, and compiles no function for `min`, `max` or `int`."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, typing
from numba.extending import intrinsic, models, register_model


def _extreme(beats: Callable[[Any, Any], bool]) -> Any:
    """Make `min` or `max` of some numbers. As in Python, the first stays unless it is beaten."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = signature.return_type
        given = zip(cgutils.unpack_tuple(builder, arguments[0]), signature.args[0], strict=True)
        best, *others = (context.cast(builder, *value, kind) for value in given)
        compare = context.get_function(beats, types.boolean(kind, kind))
        for other in others:
            best = builder.select(compare(builder, (other, best)), other, best)
        return best

    @intrinsic
    def extreme(context: Any, *values: Any) -> Any:
        return context.unify_types(*values)(types.StarArgTuple.from_types(values)), generate

    return extreme


# What we compile in place of a Python function. Each callee is added as it is defined. For these
# built-ins, Numba would compile a function for each mix of types.
STAND_INS: dict[Any, Any] = {min: _extreme(operator.lt), max: _extreme(operator.gt), int: np.int64}


class _Function(types.Function):
    """A function or operator that tries Numba's native forms first, and remembers which fits."""

    def __init__(self, templates: tuple[type, ...]) -> None:
        super().__init__(sorted(templates, key=lambda form: hasattr(form, "_overload_func")))
        self.native: dict[tuple[Any, ...], Any] = {}

    def get_call_type(self, context: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        call = (*arguments, *keywords.items())
        if call in self.native:
            return self.native[call]
        signature = super().get_call_type(context, arguments, keywords)
        if self.get_impl_key(signature) is self.typing_key:  # overloads depend on the caller
            self.native[call] = signature
        return signature


register_model(_Function)(models.OpaqueModel)
_function = cache(_Function)


class TypingContext(typing.Context):
    """Gives the functions that kernels use their quicker types."""

    def resolve_value_type(self, value: Any) -> Any:
        kind = super().resolve_value_type(STAND_INS.get(value, value) if callable(value) else value)
        return _function(kind.templates) if type(kind) is types.Function else kind
