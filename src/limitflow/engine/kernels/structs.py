"""A way to hand a kernel dozens of arrays for the price of one pointer.

numba passes a tuple of arrays as hundreds of machine words and counts references to each. That
dominates both the compile time and a 50 µs fit. A `Struct` is a table of addresses instead. In a
kernel its fields are plain pointers, which support `x[i]` and `rest(x, start)` and nothing else. With
NUMBA_DISABLE_JIT=1 the same kernels run on the NumPy arrays themselves, with bounds checks.
"""

from collections.abc import Callable, Iterator
from inspect import get_annotations
from itertools import accumulate
from typing import Annotated, Any, ClassVar, Self, get_origin

import numpy as np
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
    unbox,
)

from limitflow.foundation.arrays import Floats, Ints

_GAP = 64
_FIELD_TYPES = {int: types.intp, Floats: types.CPointer(types.float64), Ints: types.CPointer(types.int64)}


class Struct:
    """Subclasses annotate their fields as `int`, `Floats`, `Ints` or another Struct."""

    _numba_type_: ClassVar["StructType"]
    _hints: ClassVar[dict[str, Any]]
    _address: int

    def __init_subclass__(cls) -> None:
        cls._hints = get_annotations(cls)
        plain = {
            name: hint.__origin__ if get_origin(hint) is Annotated else hint
            for name, hint in cls._hints.items()
        }
        fields = {name: _FIELD_TYPES.get(hint) or hint._numba_type_ for name, hint in plain.items()}
        cls._numba_type_ = StructType(cls.__name__, fields)

    def __init__(self, **fields: Any) -> None:
        words = []
        for name, kind in self._numba_type_.fields.items():
            value = fields[name]
            if isinstance(kind, types.CPointer):
                value = np.ascontiguousarray(value, kind.dtype.name)
                words.append(value.__array_interface__["data"][0])
            else:
                words.append(value._address if isinstance(value, Struct) else value)
            setattr(self, name, value)
        self._table = np.array(words, np.intp)
        self._address = self._table.__array_interface__["data"][0]

    @classmethod
    def zeros(cls, model: "Struct") -> Self:
        """Cut every array from one block. Each is annotated with a function of `model` that gives its length.

        Vectorised loops first test how close their arrays are. With the same distances in every
        thread, all threads take the same path, and round alike.
        """
        lengths = list(cls._lengths(model))
        starts = list(accumulate(((length + 7) // 8 * 8 + _GAP for length in lengths), initial=_GAP))
        block = np.zeros(starts[-1] + 8)
        block = block[-block.ctypes.data % 64 // 8 :]  # to start on a cache line
        return cls._filled(
            block[start : start + length] for start, length in zip(starts, lengths, strict=False)
        )

    @classmethod
    def _lengths(cls, model: "Struct") -> Iterator[int]:
        for hint in cls._hints.values():
            yield from hint._lengths(model) if get_origin(hint) is None else [hint.__metadata__[0](model)]

    @classmethod
    def _filled(cls, arrays: Iterator[Floats]) -> Self:
        kinds = cls._numba_type_.fields
        fields = {
            name: hint._filled(arrays)
            if get_origin(hint) is None
            else next(arrays).view(kinds[name].dtype.name)
            for name, hint in cls._hints.items()
        }
        return cls(**fields)


class StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name)


@register_model(StructType)
class _Table(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, manager.lookup(types.CPointer(types.intp)).get_value_type())


@unbox(StructType)
def _unbox(struct: StructType, instance: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(instance, "_address")
    table = c.builder.bitcast(c.pyapi.long_as_voidptr(address), c.context.get_value_type(struct))
    c.pyapi.decref(address)
    return NativeValue(table)


@infer_getattr
class _FieldType(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.fields.get(name)


@lower_getattr_generic(StructType)
def _load_field(context: Any, builder: Any, struct: StructType, table: Any, name: str) -> Any:
    slot = builder.gep(table, [context.get_constant(types.intp, list(struct.fields).index(name))])
    field = builder.load(builder.bitcast(slot, context.get_value_type(struct.fields[name]).as_pointer()))
    field.set_metadata("invariant.load", builder.module.add_metadata([]))  # so loops may hoist it
    return field


def rest(values: Floats, start: int) -> Floats:
    """Return `values[start:]`, also in a kernel."""
    return values[start:]


@type_callable(rest)
def _tail_type(_: Any) -> Callable[[Any, Any], Any]:
    return lambda values, start: values


@lower_builtin(rest, types.CPointer, types.Integer)
def _advance(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(arguments[0], arguments[1:])
