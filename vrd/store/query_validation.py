"""Validation of users' queries. It rejects the side effects that a read-only connection still permits."""

import json
import re
from collections.abc import Collection, Mapping

from vrd.errors import VrdError

MAX_QUERY_LENGTH = 100_000
MAX_PARAMETER_DEPTH = 20

CYPHER_TOKEN = re.compile(
    r"""(?P<string>'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+")
    | (?P<name>`[^`]*+`)
    | (?P<gap>//[^\r\n]*+|/\*.*?\*/|[\s\ufeff\u200b])
    | (?P<unclosed>['"`]|/\*)
    | (?P<plain>[\w!#-.:-\[\]^{-~]|/)
    | (?P<other>.)""",
    re.DOTALL | re.VERBOSE,
)
ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
CYPHER_START = re.compile(r"\s*((EXPLAIN|PROFILE)\s+)?(MATCH|OPTIONAL|WITH|UNWIND|RETURN|CALL)\b", re.IGNORECASE)
LANGUAGE_OPTION = re.compile(r"\s*((EXPLAIN|PROFILE)\s+)?CYPHER\b", re.IGNORECASE)
# Without a word boundary before them, because Neo4j needs no space in `LIMIT 1LOAD CSV`.
LOAD = re.compile(r"LOAD\s+(FROM|CSV|WITH\s+HEADERS)\b", re.IGNORECASE)
# `call` or `recall` may name a variable, and then a keyword follows it, not a procedure's name.
PROCEDURE = re.compile(
    r"""CALL\s*`|CALL\s++(?!(AND|AS|ASC|ASCENDING|CALL|CONTAINS|DESC|DESCENDING|ELSE|END|ENDS|IN|IS|LIMIT|MATCH|OFFSET
    |OPTIONAL|OR|ORDER|RETURN|SKIP|STARTS|THEN|UNION|UNWIND|WHEN|WHERE|WITH|XOR)(?:[\s,)\]}]++(?!\.)|[('$\[{]|\Z))
    [^\s!-/:-@\[-^{-~]""",
    re.IGNORECASE | re.VERBOSE,
)
NAME = re.compile(r"((?:\w|[^\0-\x7f]|[`.]|(?<=\.)\s++|\s++(?=\.))++)\s*+(\()?")
BUILTIN_FUNCTION = re.compile(
    r"[^.`]+|(date|(local)?(date)?time|duration|point|vector\.similarity)\.\w+", re.IGNORECASE
)
SQL_START = re.compile(r"(\s|\(|--[^\n]*|/\*.*?\*/)*+(SELECT|WITH|VALUES)\b", re.IGNORECASE | re.DOTALL)


def validate_cypher(query: str, parameters: Collection[str], max_rows: int | None = None) -> str:
    """Return `query` without comments and limited to `max_rows`. Raises VrdError unless it only reads the graph.

    In read-only mode both engines still read files and URLs, Ladybug writes files, and Neo4j runs plug-ins.
    """
    if len(query) > MAX_QUERY_LENGTH:
        raise VrdError(f"Cypher: a query has at most {MAX_QUERY_LENGTH:,} characters; pass long values as parameters")
    _validate_depth(parameters)
    _validate_unicode(query, parameters)
    text, code = _strip_comments(query)
    if LANGUAGE_OPTION.match(code):
        raise VrdError("Cypher: queries always run as Cypher 5; remove the CYPHER prefix")
    if ";" in code or not CYPHER_START.match(code):
        raise VrdError(
            "Cypher can only read here: give one statement that starts with MATCH, WITH, UNWIND, RETURN or CALL"
        )
    if LOAD.search(code):
        raise VrdError("Cypher can only read the graph here, not files or URLs: leave out LOAD")
    function_names = (name for name, parenthesis in NAME.findall(code.replace("..", ",")) if parenthesis)
    if PROCEDURE.search(code) or not all(map(BUILTIN_FUNCTION.fullmatch, function_names)):
        raise VrdError("Cypher can only read the graph here: leave out procedures and plug-ins' functions")
    for name in re.findall(r"\$(\w+)", code):
        if name not in parameters:
            raise VrdError(f"Cypher: ${name} has no value; give one with --param {name}=VALUE")
    # Ladybug materializes the whole result before it returns a row.
    words = set(re.findall(r"\w+", code.upper()))
    if max_rows is not None and "RETURN" in words and not words & {"LIMIT", "UNION"}:
        return f"{text}\nLIMIT {max_rows:d}"
    return text


def validate_sql(query: str) -> None:
    """In read-only mode SQLite still runs `ATTACH` and `PRAGMA`. Both drivers reject a second statement."""
    if "\0" in query:  # psycopg would truncate the query at the NUL
        raise VrdError("SQL: a query cannot contain a NUL character")
    if not SQL_START.match(query):
        raise VrdError("SQL can only read here: give one statement that starts with SELECT, WITH or VALUES")


def _validate_depth(value: object, depth: int = 0) -> None:
    if isinstance(value, Mapping | list | tuple):
        if depth > MAX_PARAMETER_DEPTH:
            raise VrdError(f"Cypher: a parameter is nested more than {MAX_PARAMETER_DEPTH} levels deep")
        for item in value.values() if isinstance(value, Mapping) else value:
            _validate_depth(item, depth + 1)


def _validate_unicode(*values: object) -> None:
    try:
        json.dumps(values, ensure_ascii=False, default=str, skipkeys=True).encode()
    except UnicodeEncodeError:
        raise VrdError("Cypher: the query or a parameter is not Unicode text") from None


def _strip_comments(query: str) -> tuple[str, str]:
    """Return `query` with comments replaced by spaces, and a copy of that with strings and quoted names emptied.

    The engines tokenize comments, whitespace and escapes differently, so all three are normalized here.
    """
    text, code = [], []
    for token in CYPHER_TOKEN.finditer(query):
        token_text = token_code = token[0]
        match token.lastgroup:
            case "string":
                token_text, token_code = ESCAPE.sub(_normalize_escape, token_text), "''"
            case "name" if "\\u" not in token_text:
                token_code = "``"
            case "gap":
                token_text = token_code = "\n" if token_text == "\n" else " "
            case "unclosed":
                raise VrdError(f"Cypher: the {token_text} at character {token.start() + 1} is never closed")
            case "name" | "other" if not f"a{token_text}".isidentifier():
                raise VrdError(f"Cypher: {token_text!a} at character {token.start() + 1} is only allowed in a 'string'")
        text.append(token_text)
        code.append(token_code)
    return "".join(text).rstrip().removesuffix(";"), " ".join("".join(code).split()).removesuffix(";")


def _normalize_escape(escape: re.Match[str]) -> str:
    """Neo4j decodes \\u escapes before tokenizing, so an escaped quote would terminate the string."""
    if escape[1] == "u":
        raise VrdError("Cypher: \\u takes four hexadecimal digits; write a backslash as \\\\")
    character = chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else escape[1]
    return "\\" + character if character in "'\"\\" else escape[0]
