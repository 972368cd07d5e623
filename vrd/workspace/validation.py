"""Validating the Python API's arguments against their annotations, and raising `OSError` as `VrdError`.

`pydantic.validate_call` cannot replace this: it needs every annotated type at run time, and the API imports pandas,
supervision and the dataset readers lazily.
"""

import reprlib
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Mapping
from functools import wraps
from inspect import Parameter, isfunction, signature
from typing import Annotated, Any, Literal, TypeAliasType, Union, Unpack, get_args, get_origin

import numpy as np

from vrd.errors import VrdError

Count = Annotated[int, 0, 10**9]
PositiveInt = Annotated[int, 1, 10**9]
Score = Annotated[float, 0, 1]


def validate_arguments[Class: type](cls: Class) -> Class:
    """Validate the arguments of the public methods of `cls`, except type aliases, unimported types and items."""
    for name, method in list(vars(cls).items()):
        if isfunction(method) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, _wrap_with_validation(method))
    return cls


def _wrap_with_validation(method: Callable[..., Any]) -> Callable[..., Any]:
    method_signature = signature(method, annotation_format=Format.FORWARDREF)

    @wraps(method)
    def call_validated(*arguments: Any, **options: Any) -> Any:
        # SQLite binds a NumPy integer as a blob, which matches no row.
        arguments = tuple(map(_to_builtin, arguments))
        options = {name: _to_builtin(value) for name, value in options.items()}
        for name, value in method_signature.bind(*arguments, **options).arguments.items():
            annotation = method_signature.parameters[name].annotation
            if get_origin(annotation) is Unpack:
                _validate_options(value, get_args(annotation)[0].__annotations__)
                options = {key: item for key, item in options.items() if item is not None or key not in value}
            else:
                validate_argument(name, value, annotation)
        try:
            return method(*arguments, **options)
        except OSError as error:
            raise VrdError(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error

    return call_validated


def _to_builtin(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def _validate_options(options: Mapping[str, object], annotations: Mapping[str, Any]) -> None:
    """None selects an option's default."""
    for name, value in options.items():
        if name not in annotations:
            raise TypeError(f"got an unexpected keyword argument '{name}'; the options are: {', '.join(annotations)}")
        validate_argument(name, value, annotations[name] | None)


def validate_argument(name: str, value: object, annotation: Any) -> None:
    choices = get_args(annotation) if get_origin(annotation) is Union else [annotation]
    if annotation is Parameter.empty or any(_matches_annotation(value, choice) for choice in choices):
        return
    expected = " or ".join(map(_describe_annotation, choices))
    # The message includes only a number or a choice, since any other value might contain a password.
    if any(get_origin(c) in (Literal, Annotated) and isinstance(value, type(get_args(c)[-1]) | float) for c in choices):
        raise VrdError(f"`{name}` must be {expected}, not {reprlib.repr(value)}")
    raise TypeError(f"`{name}` must be {expected}, not {type(value).__name__}")


def _matches_annotation(value: Any, annotation: Any) -> bool:
    if isinstance(annotation, ForwardRef | TypeAliasType):
        return True
    if get_origin(annotation) is Literal:
        return isinstance(value, str) and value in get_args(annotation)
    if get_origin(annotation) is Annotated:
        number_type, minimum, maximum = get_args(annotation)
        return isinstance(value, number_type | int) and bool(minimum <= value <= maximum)
    return isinstance(value, get_origin(annotation) or annotation)


def _describe_annotation(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return " or ".join(map(repr, get_args(annotation)))
    if get_origin(annotation) is Annotated:
        number_type, minimum, maximum = get_args(annotation)
        return f"{number_type.__name__} from {minimum:,} to {maximum:,}"
    return str(annotation.__name__).removesuffix("Type")
