"""Python functions that Ladybug calls where its own differ from Neo4j's, as its grapheme-based string functions do.

A null argument gives null without a call.
"""

import math
import re
import statistics
import struct
import sys
import warnings
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from vrd.store.graph.cypher.datatypes import (
    BOOLEAN,
    DATE,
    FINITE,
    FLOAT,
    INTEGER,
    NUMBER,
    STRING,
    List,
    Type,
    UnsupportedError,
)
from vrd.store.graph.cypher.temporal import format_temporal, get_component, parse_temporal

# Java's whitespace, which excludes the no-break spaces.
WHITESPACE = "\t\n\v\f\r\x1c\x1d\x1e\x1f \u1680\u2028\u2029\u205f\u3000" + "".join(
    chr(code) for code in range(0x2000, 0x200B) if code != 0x2007
)
JAVA_LINE_TERMINATOR = re.compile("[\r\x85\u2028\u2029]")
PYTHON_ONLY_REGEX = re.compile(r"\\[vZ]|\{,|\(\?P|\(\?#")
UNICODE_CASE_REGEX = re.compile(r"\(\?(iu|ui)\)([^\\]|\\\W)*")  # without classes such as \w, which stay ASCII
DECIMAL_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
# Neo4j also reads Cypher's other number literals, and Java's.
OTHER_NUMBER = re.compile(r"[+-]?(NaN|Inf(inity)?|0[xo][\da-f_.p+-]+|[\d._]+(e[+-]?[\d_]+)?[fd]?)", re.IGNORECASE)

_row_indices = count()


class Udf(NamedTuple):
    function: Callable[..., Any]
    parameters: tuple[Type, ...]
    result: Type


def get_substring(text: str, start: int, length: int = sys.maxsize) -> str:
    if min(start, length) < 0:
        raise ValueError("a string function cannot take a negative index or length")
    return text[start : start + length]


def split_text(text: str, delimiter: str) -> list[str]:
    return text.split(delimiter) if delimiter else list(text) or [""]


@lru_cache
def compile_regex(pattern: str) -> re.Pattern[str]:
    """Java's classes and case folding cover only ASCII. Python warns of nested classes, which it does not implement."""
    with warnings.catch_warnings(action="error"):
        try:
            if not PYTHON_ONLY_REGEX.search(pattern):
                return re.compile(pattern, re.UNICODE if UNICODE_CASE_REGEX.fullmatch(pattern) else re.ASCII)
        except re.PatternError, Warning, ValueError:
            pass
    raise UnsupportedError(f"the regular expression {pattern!r}")


def match_regex(text: str, pattern: str) -> bool:
    if JAVA_LINE_TERMINATOR.search(text):
        raise UnsupportedError("=~ on text with a line terminator other than \\n")
    return compile_regex(pattern).fullmatch(text) is not None


def format_float(number: float) -> str:
    """As Java's Double.toString."""
    if not math.isfinite(number):
        return str(Decimal(number))
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    mantissa, exponent = f"{Decimal(repr(number)).normalize():E}".split("E")
    return f"{mantissa if '.' in mantissa else f'{mantissa}.0'}E{int(exponent)}"


def parse_number(text: str, convert: Callable[[Decimal], Any]) -> Any:
    text = text.strip(WHITESPACE)
    if DECIMAL_NUMBER.fullmatch(text) and Decimal(text).adjusted() < 18:
        return convert(Decimal(text))
    if OTHER_NUMBER.fullmatch(text) and text.count(".") < 2:
        raise UnsupportedError(f"converting {text!r} to a number")
    return None


def round_number(number: float, precision: int = 0) -> float:
    """Ties round up at precision 0, and away from zero at any other."""
    if precision < 0:
        raise ValueError("round() cannot take a negative precision")
    if not math.isfinite(number):
        return number
    if precision == 0:
        return float(math.floor(number) + (number % 1 >= 0.5))
    return float(Decimal(repr(number)).quantize(Decimal(1).scaleb(-precision), ROUND_HALF_UP, Context(prec=999))) + 0.0


def resolve_index(index: int, size: int) -> int | None:
    """Ladybug counts from 1, and fails outside the list."""
    return index % size + 1 if -size <= index < size else None


def resolve_bound(bound: int, size: int) -> int:
    return max(size + bound, 0) if bound < 0 else min(bound, size)


def encode_float(number: float) -> str:
    """Hexadecimal digits that sort as the numbers do, with NaN last."""
    bits = int.from_bytes(struct.pack(">d", math.nan if math.isnan(number) else number + 0.0))
    return f"{bits ^ (2**64 - 1 if bits >> 63 else 2**63):016x}"


def encode_list(keys: list[str | None]) -> str:
    """`!` sorts before any item, and `~`, which stands for null, after any."""
    return "".join("~" if key is None else f"({key}" for key in keys) + "!"


def find_first_indices(keys: list[str]) -> list[int]:
    return sorted({key: index for index, key in reversed(list(enumerate(keys)))}.values())


def evaluate_quantifier(name: str, results: list[bool | None]) -> bool | None:
    """Null unless the known `results` decide it."""
    true_count = results.count(True)
    decided = {"any": true_count > 0, "none": true_count > 0, "all": False in results, "single": true_count > 1}
    if decided[name]:
        return name == "any"
    return None if None in results else {"any": False, "single": true_count == 1}.get(name, True)


def divide_numbers(dividend: float, divisor: float) -> float:
    """For operands that may have been integers, whose division truncates."""
    if not divisor or (dividend.is_integer() and divisor.is_integer() and dividend % divisor):
        raise UnsupportedError("dividing a mix of integers and floats; apply toFloat() first")
    return dividend / divisor


def format_number(number: float) -> str:
    if number.is_integer():
        raise UnsupportedError("converting a mix of integers and floats to a string; apply toFloat() first")
    return format_float(number)


def compute_deviation(numbers: list[float], is_sample: bool) -> float | None:
    if len(numbers) < 2:
        return 0.0 if numbers else None
    return statistics.stdev(numbers) if is_sample else statistics.pstdev(numbers)


# The driver reads annotations, and refuses a union such as `int | None`: a lambda hides it.
UDFS = {
    "udf_lower": Udf(str.lower, (STRING,), STRING),
    "udf_upper": Udf(str.upper, (STRING,), STRING),
    "udf_trim": Udf(lambda text: text.strip(WHITESPACE), (STRING,), STRING),
    "udf_ltrim": Udf(lambda text: text.lstrip(WHITESPACE), (STRING,), STRING),
    "udf_rtrim": Udf(lambda text: text.rstrip(WHITESPACE), (STRING,), STRING),
    "udf_length": Udf(lambda text: len(text), (STRING,), INTEGER),
    "udf_reverse": Udf(lambda text: text[::-1], (STRING,), STRING),
    "udf_concat": Udf(lambda left, right: left + right, (STRING, STRING), STRING),
    "udf_left": Udf(lambda text, length: get_substring(text, 0, length), (STRING, INTEGER), STRING),
    "udf_right": Udf(
        lambda text, length: get_substring(text, max(len(text) - length, 0), length), (STRING, INTEGER), STRING
    ),
    "udf_suffix": Udf(lambda text, start: get_substring(text, start), (STRING, INTEGER), STRING),
    "udf_substring": Udf(get_substring, (STRING, INTEGER, INTEGER), STRING),
    "udf_replace": Udf(lambda text, old, new: text.replace(old, new), (STRING, STRING, STRING), STRING),
    "udf_split": Udf(split_text, (STRING, STRING), List(STRING)),
    "udf_regex": Udf(match_regex, (STRING, STRING), BOOLEAN),
    "udf_format_float": Udf(format_float, (FLOAT,), STRING),
    "udf_parse_integer": Udf(lambda text: parse_number(text, int), (STRING,), INTEGER),
    "udf_parse_float": Udf(lambda text: parse_number(text, float), (STRING,), FINITE),
    "udf_parse_boolean": Udf(lambda text: {"true": True, "false": False}.get(text.strip().lower()), (STRING,), BOOLEAN),
    "udf_truncate": Udf(lambda number: 0 if math.isnan(number) else int(number), (FLOAT,), INTEGER),
    "udf_sign": Udf(lambda number: (number > 0) - (number < 0), (FLOAT,), INTEGER),
    "udf_round": Udf(round_number, (FLOAT, INTEGER), FLOAT),
    "udf_exp": Udf(
        lambda number: math.inf if number > math.log(sys.float_info.max) else math.exp(number), (FLOAT,), FLOAT
    ),
    "udf_parse_temporal": Udf(parse_temporal, (STRING,), STRING),
    "udf_format_temporal": Udf(format_temporal, (STRING, STRING), STRING),
    "udf_build_date": Udf(lambda y, m, d: parse_temporal(f"{y:04}-{m:02}-{d:02}"), (INTEGER,) * 3, DATE),
    "udf_component": Udf(get_component, (STRING, STRING), INTEGER),
    "udf_index": Udf(lambda index, size: resolve_index(index, size), (INTEGER, INTEGER), INTEGER),
    "udf_bound": Udf(resolve_bound, (INTEGER, INTEGER), INTEGER),
    "udf_integer_key": Udf(lambda number: f"{number + 2**63:016x}", (INTEGER,), STRING),
    "udf_float_key": Udf(encode_float, (FLOAT,), STRING),
    "udf_string_key": Udf(lambda text: text.encode().hex() + "!", (STRING,), STRING),
    "udf_list_key": Udf(lambda keys: encode_list(keys), (List(STRING),), STRING),
    "udf_first_indices": Udf(find_first_indices, (List(STRING),), List(INTEGER)),
    "udf_quantifier": Udf(lambda name, results: evaluate_quantifier(name, results), (STRING, List(BOOLEAN)), BOOLEAN),
    "udf_divide": Udf(divide_numbers, (FLOAT, FLOAT), NUMBER),
    "udf_format_number": Udf(format_number, (FLOAT,), STRING),
    "udf_deviation": Udf(
        lambda numbers, is_sample: compute_deviation(numbers, is_sample), (List(FLOAT), BOOLEAN), FLOAT
    ),
    # The argument only keeps the call from being folded into a constant.
    "udf_row_index": Udf(lambda _: next(_row_indices), (BOOLEAN,), INTEGER),
}
