"""Validation of public arguments against their annotations."""

import inspect
import math
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import (
    IO,
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypeAliasType,
    Union,
    get_args,
    get_origin,
)

import numpy as np
from numpy.typing import ArrayLike

from helpers.arrays import Array

type Predicate = Callable[[Any], bool]


class Range(NamedTuple):
    """The inclusive limits of an integer argument, as in ``Annotated[int, Range(1, 20)]``."""

    minimum: int
    maximum: float = math.inf


type NonNegativeInt = Annotated[int, Range(0)]
type PositiveInt = Annotated[int, Range(1)]
type Seed = NonNegativeInt | np.random.Generator | np.random.SeedSequence | Sequence[int] | None


def _has_numeric_dtype(value: Any) -> bool:
    try:
        return np.asarray(value).dtype.kind in "biuf"
    except (ValueError, RuntimeError):  # ragged, or a tensor that requires a gradient
        return False


def _is_real(value: Any) -> bool:
    return isinstance(value, float | Real) or (_has_numeric_dtype(value) and np.ndim(value) == 0)


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_collection(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str)


# Annotations that accept more than instances of their own class: the description, and the test
DUCK_TYPES: dict[Any, tuple[str, Predicate]] = {
    ArrayLike: ("numbers", _has_numeric_dtype),
    Array: ("a NumPy array", lambda value: hasattr(value, "ndim") and _has_numeric_dtype(value)),
    np.ndarray: ("a NumPy array", lambda value: hasattr(value, "ndim")),
    bool: ("True or False", lambda value: _is_real(value) and value in (0, 1)),
    int: ("a whole number", _is_integer),
    float: ("a number", _is_real),
    str: ("text", lambda value: isinstance(value, str)),
    NoneType: ("None", lambda value: value is None),
    Callable: ("a function", callable),
    Mapping: ("a dictionary", lambda value: hasattr(value, "items")),
    IO: ("an open file", lambda value: hasattr(value, "read")),
    Iterable: ("a list", _is_collection),
    Sequence: ("a list", _is_collection),
    tuple: ("a tuple", _is_collection),
}


@cache
def _list_alternatives(hint: Any) -> list[tuple[str, Predicate]]:
    """Return a description and a test for each type that the annotation `hint` allows."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if duck_type := DUCK_TYPES.get(hint) or DUCK_TYPES.get(origin):
        return [duck_type]
    if isinstance(hint, TypeAliasType):
        return _list_alternatives(hint.__value__)
    if hint == ArrayLike | None:  # before NumPy 2.5, ArrayLike is a union that this one flattens
        return [DUCK_TYPES[ArrayLike], DUCK_TYPES[NoneType]]
    if origin in (Union, UnionType):
        return [option for member in arguments for option in _list_alternatives(member)]
    if origin is Literal:
        expected = " or ".join(map(repr, arguments))
        return [(expected, lambda value: isinstance(value, str | None) and value in arguments)]
    if origin is Annotated:
        low, high = arguments[1]
        limits = f"from {low} to {high:,}" if high < math.inf else f"of {low} or more"
        return [(f"a whole number {limits}", lambda n: _is_integer(n) and low <= n <= high)]
    return [(f"of type {origin.__name__}", lambda value: isinstance(value, origin))]


def validate_argument(name: str, value: object, hint: Any) -> None:
    """Raise an error that names the argument `name`, unless `value` matches the annotation `hint`.

    It is a ValueError if `hint` has a :class:`Range` or is a ``Literal``, and else a TypeError.
    """
    alternatives = _list_alternatives(hint)
    if any(accepts(value) for _, accepts in alternatives):
        return
    expected = " or ".join(dict.fromkeys(description for description, _ in alternatives))
    restricts_values = get_origin(getattr(hint, "__value__", hint)) in (Annotated, Literal)
    error = ValueError if restricts_values else TypeError
    raise error(f"`{name}` must be {expected}, not {reprlib.repr(value)}.")


def validate_arguments[T: Callable[..., Any]](target: T) -> T:
    """Decorate a function or a dataclass to validate its arguments on each call."""
    function: Any = vars(target)["__init__"] if isinstance(target, type) else target
    hints = inspect.get_annotations(target)
    names = list(inspect.signature(function).parameters)

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        for name, value in (*zip(names, args, strict=False), *kwargs.items()):
            if name in hints and type(value) is not hints[name]:
                validate_argument(name, value, hints[name])
        return function(*args, **kwargs)

    if isinstance(target, type):
        target.__init__ = wrapper  # type: ignore[misc]
        return target
    return wrapper  # type: ignore[return-value]
