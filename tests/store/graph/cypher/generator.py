"""Seeded random Cypher over vrd's schema. Every query is valid on Neo4j, and its rows are fully determined."""

import random
from typing import NamedTuple

from tests.store.graph.cypher.graphs import LABELS, PREDICATES, SITES

PROPERTIES = {
    "Image": {"id": "string", "path": "string", "width": "integer", "height": "integer", "taken": "string"},
    "Object": {
        "row_id": "integer",
        "label": "string",
        "score": "float",
        "x1": "float",
        "y2": "float",
        "kind": "string",
    },
    "Concept": {"name": "string"},
    "Tag": {"key": "string", "value": "string"},
    "RELATION": {"predicate": "string", "score": "float", "source": "string"},
    "PREDICATE": {"name": "string", "count": "integer", "corpus": "string"},
    "HAS_OBJECT": {},
    "HAS_TAG": {},
    "INSTANCE_OF": {},
}
NODE_KEYS = {"Image": "id", "Object": "row_id", "Concept": "name", "Tag": "pair"}
EDGES = [
    ("Image", "HAS_OBJECT", "Object"),
    ("Image", "HAS_TAG", "Tag"),
    ("Object", "INSTANCE_OF", "Concept"),
    *[("Object", "RELATION", "Object")] * 4,
    ("Concept", "PREDICATE", "Concept"),
]
SCALARS = ["string", "string", "integer", "float", "boolean"]
STRINGS = [*LABELS, *PREDICATES, *SITES, "", "a", "o", " ", "2024-05", "id7", "predicted", "e\u0301"]
PARAMETERS = {"text": "dog", "number": 4, "texts": ["man", "it's", "ride", "2024-05"]}


class Query(NamedTuple):
    text: str
    is_ordered: bool


class QueryGenerator:
    """A scope maps each variable to a label, a relationship type, a scalar type, or `list of` one of them."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.name_count = 0
        self.fan_out_budget = 1  # hops out of a Concept or Tag, which multiply the rows

    def sample_boolean(self, probability):
        return self.random.random() < probability

    def choose_option(self, *options):
        """One of `options`, which is called if it is a function."""
        option = self.random.choice(options)
        return option() if callable(option) else option

    def create_name(self, prefix):
        self.name_count += 1
        return f"{prefix}{self.name_count}"

    def find_variables(self, scope, *types):
        return [name for name, variable_type in scope.items() if variable_type in types]

    def generate_query(self):
        if self.sample_boolean(0.04):
            types = [self.choose_option(*SCALARS) for _ in range(2)]
            return Query(
                self.choose_option(" UNION ", " UNION ALL ").join(self.generate_branch(types) for _ in range(2)), False
            )
        scope = {}
        clauses = [self.generate_unwind(scope) if self.sample_boolean(0.1) else self.generate_match(scope)]
        for _ in range(self.choose_option(0, 0, 1, 1, 2, 3)):
            generate_clause = self.random.choices(
                [
                    self.generate_match,
                    self.generate_optional,
                    self.generate_with,
                    self.generate_unwind,
                    self.generate_call,
                ],
                [3, 3, 6, 1, 1],
            )[0]
            clauses.append(generate_clause(scope))
        text, is_ordered = self.generate_projection("RETURN", scope)
        return Query(" ".join([*clauses, text]), is_ordered)

    def generate_branch(self, types):
        scope = {}
        match = self.generate_match(scope)
        return f"{match} RETURN " + ", ".join(
            f"{self.generate_expression(kind, scope, 1)} AS c{i}" for i, kind in enumerate(types)
        )

    def generate_node(self, label, scope, is_named=True):
        name = self.create_name("n") if is_named and self.sample_boolean(0.85) else ""
        if name:
            scope[name] = label
        values = {
            "Object": f"label: '{self.choose_option(*LABELS[:5])}'",
            "Concept": f"name: '{self.choose_option(*LABELS[:6])}'",
            "Image": self.choose_option("width: 640", "id: 'id7'", "path: '/photos/paddock.jpg'"),
            "Tag": "key: 'site'",
        }
        properties = f" {{{values[label]}}}" if self.sample_boolean(0.2) else ""
        return f"({name}{f':{label}' if properties or self.sample_boolean(0.75) else ''}{properties})"

    def generate_path(self, scope, hop_count, is_named=True):
        """Starts at a variable of `scope`, if it has a node."""
        if starts := self.find_variables(scope, *NODE_KEYS):
            label, text = scope[start := self.choose_option(*starts)], f"({start})"
        else:
            label, name = self.choose_option("Object", "Object", "Image", "Concept", "Tag"), self.create_name("n")
            text = f"({name}:{label})"
            if scope:  # unconnected to the rows so far, so keep the product small
                label, strings = "Concept", self.find_variables(scope, "string")
                text = f"({name}:Concept {{name: {self.choose_option(*strings, repr('dog'))}}})"
            scope[name] = label
            self.fan_out_budget += label in ("Concept", "Tag")
        for _ in range(hop_count):
            if label in ("Concept", "Tag"):
                if not self.fan_out_budget and "-" in text:
                    break
                self.fan_out_budget = max(self.fan_out_budget - 1, 0)
            options = [(kind, target, "-{}->") for source, kind, target in EDGES if source == label]
            options += [(kind, source, "<-{}-") for source, kind, target in EDGES if target == label]
            kind, target, arrow = self.choose_option(*options)
            arrow = "-{}-" if self.sample_boolean(0.12) else arrow
            name = self.create_name("r") if is_named and self.sample_boolean(0.5) else ""
            detail = f":{kind}"
            if kind == "RELATION" and self.sample_boolean(0.2):
                detail += self.choose_option("*1..2", "*2", "*0..2", "*2..3", "*..2", "*")
                kind = "list of RELATION"
            if "RELATION" in kind and self.sample_boolean(0.2):
                detail += f" {{predicate: '{self.choose_option(*PREDICATES[:3])}'}}"
            if name:
                scope[name] = kind
            text += arrow.format(f"[{name}{detail}]")
            closing = self.find_variables(scope, target)
            text += (
                f"({self.choose_option(*closing)})"
                if closing and self.sample_boolean(0.15)
                else self.generate_node(target, scope, is_named)
            )
            label = target
        return text

    def generate_match(self, scope, min_hops=0):
        paths = [self.generate_path(scope, max(self.choose_option(0, 1, 1, 1, 2, 2, 3), min_hops, bool(scope)))]
        if self.sample_boolean(0.08):
            scope[name := self.create_name("p")] = "path"
            paths[0] = f"{name} = {paths[0]}"
        if self.sample_boolean(0.15):
            paths.append(self.generate_path(scope, 1))
        return f"MATCH {', '.join(paths)}{self.generate_where(scope)}"

    def generate_optional(self, scope):
        return f"OPTIONAL {self.generate_match(scope)}"

    def generate_where(self, scope):
        return f" WHERE {self.generate_expression('boolean', scope, 2)}" if self.sample_boolean(0.4) else ""

    def generate_unwind(self, scope):
        lists = [name for name, kind in scope.items() if kind.startswith("list of ")]
        if lists:
            element = scope[source := self.choose_option(*lists)].removeprefix("list of ")
        else:
            element = self.choose_option("string", "integer")
            source = self.generate_expression(f"list of {element}", scope, 1)
        scope[name := self.create_name("u")] = element
        return f"UNWIND {source} AS {name}"

    def generate_call(self, scope):
        imported = {name: scope[name] for name in self.find_variables(scope, *NODE_KEYS)[:2]}
        names = ", ".join(imported)
        header = (
            f"CALL ({names}) {{" if names and self.sample_boolean(0.5) else f"CALL {{{f' WITH {names}' * bool(names)}"
        )
        inner = dict(imported) or {"": "unconnected"}
        match = self.generate_match(inner)
        inner.pop("", None)
        projection, _ = self.generate_projection("RETURN", inner, renames_all=True)
        scope |= inner
        return f"{'OPTIONAL ' * self.sample_boolean(0.2)}{header} {match} {projection} }}"

    def generate_with(self, scope):
        return self.generate_projection("WITH", scope)[0] + self.generate_where(scope)

    def generate_projection(self, keyword, scope, renames_all=False):
        """Replaces the contents of `scope`. Returns the clause, and whether it orders its rows completely."""
        is_final = keyword == "RETURN" and not renames_all
        is_aggregating, items, projected, prefix = self.sample_boolean(0.45), [], {}, ""
        for _ in range(self.choose_option(0, 1, 1, 2) if is_aggregating else self.choose_option(1, 2, 2, 3)):
            variables = [name for name in scope if name not in projected]
            if variables and self.sample_boolean(0.2 if is_final else 0.65):
                source = self.choose_option(*variables)
                name = self.create_name("a") if renames_all or self.sample_boolean(0.1) else source
                projected[name] = scope[source]
                items.append(source if name == source else f"{source} AS {name}")
            else:
                kind = self.choose_option(*SCALARS, *SCALARS, "list of string", "list of integer", "map")
                projected[name := self.create_name("a")] = kind
                items.append(f"{self.generate_expression(kind, scope, self.choose_option(0, 0, 1, 2))} AS {name}")
        for _ in range(self.choose_option(1, 1, 2, 3) * is_aggregating):
            text, kind, sort = self.generate_aggregate(scope, can_sort=not prefix and not renames_all)
            prefix += sort
            projected[name := self.create_name("a")] = kind
            items.append(f"{text} AS {name}")
        text = f"{prefix}{keyword} {'DISTINCT ' * self.sample_boolean(0.2)}{', '.join(items)}"
        scope.clear()
        scope |= projected
        if not all(kind in SCALARS or kind in NODE_KEYS for kind in projected.values()) or self.sample_boolean(0.5):
            return text, False
        keys = [f"{name}.{NODE_KEYS[kind]}" if kind in NODE_KEYS else name for name, kind in projected.items()]
        self.random.shuffle(keys)
        text += " ORDER BY " + ", ".join(key + self.choose_option("", " DESC") for key in keys)
        return text + self.choose_option("", "", " SKIP 2") + self.choose_option(
            "", " LIMIT 1", " LIMIT 5", " LIMIT 60"
        ), True

    def generate_aggregate(self, scope, can_sort):
        """Returns the expression, its type, and a clause that must precede it to determine a list's order."""
        distinct, kind = "DISTINCT " * self.sample_boolean(0.3), self.choose_option("string", "string", "integer")
        value = self.generate_expression(kind, scope, self.choose_option(0, 0, 1))
        match self.choose_option("count", "count", "extreme", "sum", "average", "size", *["collect"] * can_sort):
            case "count":
                return (
                    f"count({self.choose_option('*', distinct + value, distinct + self.choose_option(*scope))})",
                    "integer",
                    "",
                )
            case "extreme":
                return f"{self.choose_option('min', 'max')}({value})", kind, ""
            case "sum":
                return f"sum({distinct}{self.generate_expression('integer', scope, 1)})", "integer", ""
            case "average":  # rounded away from ties, since its last digits depend on the order of the rows
                number = self.generate_expression(self.choose_option("integer", "float"), scope, 0)
                return f"round(avg({distinct}{number}) + 0.00012345, 2)", "float", ""
            case "size":
                return f"size(collect({distinct}{value})) * 2 + count(*)", "integer", ""
        if (nodes := self.find_variables(scope, *NODE_KEYS)) and self.sample_boolean(0.4):
            kind = scope[value := self.choose_option(*nodes)]
            key = f"{value}.{NODE_KEYS[kind]}"
            return f"collect({distinct}{value})[..4]", f"list of {kind}", f"WITH * ORDER BY {key} "
        name = self.create_name("s")
        sort = f"WITH *, {value} AS {name} ORDER BY {name}{self.choose_option('', ' DESC')} "
        return f"collect({distinct}{name})[..{self.choose_option(3, 9)}]", f"list of {kind}", sort

    def generate_leaf(self, kind, scope):
        options = self.find_variables(scope, kind)
        options += [
            f"{name}.{key}"
            for name, owner in scope.items()
            for key, found_type in PROPERTIES.get(owner, {}).items()
            if found_type == kind
        ]
        options += [f"{name}.{kind}" for name in self.find_variables(scope, "map") if kind in ("string", "integer")]
        if options and self.sample_boolean(0.85):
            return self.choose_option(*options)
        return self.generate_literal(kind)

    def generate_literal(self, kind):
        if kind.startswith("list of "):
            items = [
                self.generate_literal(kind.removeprefix("list of ")) for _ in range(self.choose_option(0, 1, 2, 3, 3))
            ]
            return f"[{', '.join(items + ['null'] * self.sample_boolean(0.15))}]"
        literals = {
            "string": [*map(repr, STRINGS), "$text"],
            "integer": ["0", "1", "2", "3", "-1", "7", "500", "$number"],
            "float": ["0.5", "0.25", "10.0", "-2.5", "0.0"],
            "boolean": ["true", "false"],
            "map": ["{string: 'a', integer: 1}"],
        }
        return self.choose_option(*literals[kind])

    def generate_expression(self, kind, scope, depth):
        """An expression of type `kind`."""
        if kind == "map":
            string = self.generate_expression("string", scope, depth)
            return f"{{string: {string}, integer: {self.generate_expression('integer', scope, 0)}}}"
        if kind != "boolean" and (depth <= 0 or self.sample_boolean(0.3)):
            return self.generate_leaf(kind, scope)

        def fill_template(template):
            parts, inner = template.split("§"), dict(scope)
            variable = self.create_name("x")
            for index in range(1, len(parts), 2):
                if parts[index].startswith("x:"):
                    parts[index], pending = variable, parts[index].removeprefix("x:")
                elif parts[index] == "x":
                    parts[index] = variable
                elif parts[index].startswith("literal "):
                    parts[index] = self.generate_literal(parts[index].removeprefix("literal "))
                else:
                    is_source = parts[index - 1] == " IN " and parts[index - 2] == variable
                    in_lambda = variable in inner
                    parts[index] = self.generate_expression(
                        parts[index], inner, depth - 1 if not in_lambda or self.sample_boolean(0.4) else 0
                    )
                    if is_source:
                        inner[variable] = pending
            return "".join(parts)

        templates = self.list_templates(kind, scope, depth)
        return fill_template(self.choose_option(*templates))

    def list_templates(self, kind, scope, depth):
        """`§type§` stands for an expression, and `§x:type§` declares a variable for the rest of the template."""
        nodes = self.find_variables(scope, *NODE_KEYS)
        relationships = self.find_variables(scope, "RELATION", "PREDICATE", "HAS_OBJECT")
        node_lists = [
            name
            for name, found_type in scope.items()
            if found_type.removeprefix("list of ") in NODE_KEYS and name not in nodes
        ]
        paths, chains = self.find_variables(scope, "path"), self.find_variables(scope, "list of RELATION")
        has_subqueries = bool(nodes) and depth > 0
        item = self.choose_option("string", "integer")
        common = [
            f"CASE WHEN §boolean§ THEN §{kind}§ {self.choose_option('', f'ELSE §{kind}§ ')}END",
            f"coalesce(§{kind}§, §{kind}§)",
        ]
        match kind:
            case "boolean":
                compared = self.choose_option("string", "string", "integer", "float")
                operator = self.choose_option("=", "<>", "<", "<=", ">", ">=")
                simple = [
                    *[f"§{compared}§ {operator} §literal {compared}§"] * 2,
                    f"§{compared}§ {operator} §{compared}§",
                    f"§integer§ {operator} §float§",
                    f"§string§ {self.choose_option('STARTS WITH', 'ENDS WITH', 'CONTAINS')} §string§",
                    f"§{item}§ IN §list of {item}§",
                    f"{self.choose_option('§string§', *scope) or '1'} IS {self.choose_option('', 'NOT ')}NULL",
                    *(
                        f"{a} {self.choose_option('=', '<>')} {b}"
                        for a, b in zip(nodes[:1], nodes[-1:], strict=True)
                        if a != b
                    ),
                ]
                if depth <= 0:
                    return simple
                return [
                    *simple,
                    *(f"(§boolean§ {connective} §boolean§)" for connective in ("AND", "OR", "OR", "XOR")),
                    "(NOT §boolean§)",
                    self.choose_option("any", "all", "none", "single")
                    + f"(§x:{item}§ IN §list of {item}§ WHERE §x§ {operator} §{item}§)",
                    self.choose_option(
                        f"§list of {item}§ = §list of {item}§", "§string§ =~ '(?i).*[ao]n?'", "§string§ IN $texts"
                    ),
                    *(f"all(§x:RELATION§ IN {name} WHERE §x§.score > 0.25)" for name in chains),
                    *(f"{node} IN {name}" for node in nodes[:1] for name in node_lists),
                    *[lambda: self.choose_option("", "NOT ").join(["(", self.generate_subquery("EXISTS", scope) + ")"])]
                    * 3
                    * has_subqueries,
                ]
            case "integer":
                return [
                    *common,
                    *(f"(§integer§ {operator} §integer§)" for operator in "+-"),
                    self.choose_option(
                        "(§integer§ * 3)", "(§integer§ / 2)", "(§integer§ % 3)", "abs(§integer§)", "-(§integer§)"
                    ),
                    self.choose_option(
                        "size(§string§)", f"size(§list of {item}§)", "toInteger(§float§)", "toInteger(§string§)"
                    ),
                    self.choose_option(
                        "§list of integer§[§integer§]",
                        "head(§list of integer§)",
                        "CASE §string§ WHEN 'man' THEN 1 WHEN §string§ THEN 2 END",
                    ),
                    "reduce(total = 0, §x:integer§ IN §list of integer§ | total + §x§)",
                    *(f"length({name})" for name in paths),
                    *(f"size({name})" for name in chains + node_lists),
                    *[lambda: self.generate_subquery("COUNT", scope)] * 2 * has_subqueries,
                ]
            case "float":
                return [
                    *common,
                    *(f"(§float§ {operator} §{self.choose_option('float', 'integer')}§)" for operator in "+-*"),
                    self.choose_option(
                        "toFloat(§integer§)", "(§float§ / 4)", "(§integer§ / 3.0)", "sqrt(abs(§float§))"
                    ),
                    self.choose_option("round(§float§)", "round(§float§, 1)", "floor(§float§)", "ceil(§float§)"),
                ]
            case "string":
                return [
                    *common,
                    self.choose_option(
                        "(§string§ + §string§)",
                        "(§string§ + §integer§)",
                        "toString(§integer§)",
                        "toString(abs(§float§))",
                    ),
                    f"{self.choose_option('toUpper', 'toLower', 'trim', 'reverse')}(§string§)",
                    self.choose_option(
                        "substring(§string§, 1)", "substring(§string§, 0, 4)", "left(§string§, 2)", "right(§string§, 3)"
                    ),
                    self.choose_option("replace(§string§, 'a', §string§)", "split(§string§, ' ')[-1]"),
                    self.choose_option("§list of string§[0]", "§list of string§[§integer§]", "last(§list of string§)"),
                    *(f"type({name})" for name in relationships[:1]),
                    *(f"labels({name})[0]" for name in nodes[:1]),
                ]
        element = kind.removeprefix("list of ")
        templates = [
            *common,
            f"[§{element}§, §{element}§]",
            self.choose_option(
                f"(§{kind}§ + §{kind}§)", f"(§{kind}§ + [§{element}§])", f"reverse(§{kind}§)", f"tail(§{kind}§)"
            ),
            f"§{kind}§[{self.choose_option('1..', '..2', '-2..', '1..-1', '§integer§..3')}]",
            f"[§x:{item}§ IN §list of {item}§ {self.choose_option('', 'WHERE §boolean§ ')}| §{element}§]",
            f"[§x:{element}§ IN §{kind}§ WHERE §x§ > §{element}§]",
            *[lambda: self.generate_subquery("COLLECT", scope, element)] * has_subqueries,
        ]
        if element == "integer":
            return [*templates, "range(0, coalesce(§integer§, 1) % 4)"]
        return [
            *templates,
            "split(§string§, 'a')",
            *(f"[§x§ IN nodes({name}) | §x§.label]" for name in paths),
            *(f"[§x§ IN relationships({name}) | type(§x§)]" for name in paths),
            *(f"[§x§ IN {name} | §x§.predicate]" for name in chains),
        ]

    def generate_subquery(self, kind, scope, element=None):
        inner, budget = dict(scope), self.fan_out_budget
        self.fan_out_budget = 0
        if kind == "EXISTS" and self.sample_boolean(0.35):
            text = f"exists({self.generate_path(inner, self.choose_option(1, 2), is_named=False)})"
        else:
            pattern = self.generate_path(inner, self.choose_option(1, 1, 2))
            pattern += (
                f" WHERE {self.generate_expression('boolean', inner, self.choose_option(0, 0, 1))}"
                * self.sample_boolean(0.5)
            )
            value = self.generate_expression(element or "string", inner, 0)
            if kind == "COLLECT":
                text = f"COLLECT {{ MATCH {pattern} RETURN {value} AS item ORDER BY item LIMIT 4 }}"
            elif self.sample_boolean(0.15):
                text = f"{kind} {{ MATCH {pattern} RETURN DISTINCT {value} AS item }}"
            elif kind == "COUNT" and self.sample_boolean(0.2):
                text = f"size([{pattern} | {value}])"
            else:
                text = f"{kind} {{ {self.choose_option('MATCH ', '')}{pattern} }}"
        self.fan_out_budget = budget
        return text
