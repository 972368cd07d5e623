"""A MATCH clause's pattern, with the conditions that give it Neo4j's semantics."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

from cypherast import ast
from cypherast.ast import AstNode, Direction

from vrd.errors import VrdError
from vrd.store.graph.cypher.datatypes import BOOLEAN, NULL, Entity, List, Path, UnsupportedError
from vrd.store.graph.cypher.expressions import flatten_operands, select_tables, translate_expression
from vrd.store.graph.cypher.join_order import Hop, build_join_hint
from vrd.store.graph.cypher.operators import FALSE, build_equality
from vrd.store.graph.cypher.parser import iterate_nodes
from vrd.store.graph.cypher.schema import HAS_SELF_LOOP, MAX_RELATIONS_PER_IMAGE, NODE_TABLES, RELATIONSHIP_TABLES
from vrd.store.graph.cypher.scope import ClausesRequiredError, Scope
from vrd.store.graph.cypher.values import Value, create_name, get_property, require_type

MAX_HOPS = 1_000
# A translated condition that selects about one node.
NODE_LOOKUP = re.compile(r"\((v_\d+)\.`(?:id|name|path|row_id)` (?:=|ENDS WITH(?= '[^']*/)) ('[^']*'|\d+)\)")
ARROWS = {Direction.OUTGOING: "-[{}]->", Direction.INCOMING: "<-[{}]-", Direction.BOTH: "-[{}]-"}


@dataclass(eq=False)
class Node:
    name: str
    tables: frozenset[str]
    is_new: bool = True


@dataclass(eq=False)
class Relationship:
    name: str
    tables: frozenset[str]
    tree: AstNode
    left: Node
    right: Node
    mode: str = "TRAIL"

    def convert_to_hop(self) -> Hop | None:
        """None unless it is one directed hop in one table, between two different nodes."""
        if (
            self.tree.variable_length
            or self.tree.direction is Direction.BOTH
            or len(self.tables) > 1
            or self.left is self.right
        ):
            return None
        source, target = (self.left, self.right)[:: 1 if self.tree.direction is Direction.OUTGOING else -1]
        return Hop(self.name, min(self.tables), source.name, target.name)

    def iterate_endpoints(self) -> Iterator[tuple[str, str, str]]:
        """Each (table, left node's table, right node's table) that one hop allows."""
        for table in self.tables:
            source, target, _ = RELATIONSHIP_TABLES[table]
            if self.tree.direction is not Direction.INCOMING:
                yield table, source, target
            if self.tree.direction is not Direction.OUTGOING:
                yield table, target, source


@dataclass
class Match:
    pattern: str = ""
    conditions: list[Value] = field(default_factory=list)
    deferred: list[AstNode] = field(default_factory=list)
    """Conditions that need clauses of their own, after this one."""
    columns: list[str] = field(default_factory=list)
    variables: dict[str, Value] = field(default_factory=dict)
    marker: str | None = None
    """An expression that is null exactly where an OPTIONAL MATCH finds nothing."""
    undirected_relationships: list[Value] = field(default_factory=list)
    join_hint: str | None = None
    has_duplicates: bool = False
    """Ladybug finds a self-loop twice in an undirected pattern, and Neo4j once."""

    def format_clause(self) -> str:
        where = " AND ".join(condition.text for condition in self.conditions)
        return f"MATCH {self.pattern}" + (f" WHERE {where}" if where else "")


def translate_match(clause: AstNode, scope: Scope) -> Match:
    if clause.search:
        raise UnsupportedError("SEARCH")
    return _MatchTranslator(replace(scope, can_add_clauses=False)).translate_clause(clause)


class _MatchTranslator:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._match = Match()
        self._nodes: list[tuple[AstNode, Node]] = []
        self._relationships: list[Relationship] = []
        self._named_nodes: dict[str, Node] = {}

    def translate_clause(self, clause: AstNode) -> Match:
        match = self._match
        paths = [self._read_path(path) for path in clause.pattern.paths]
        if not self._infer_tables():
            match.conditions.append(FALSE)
        elements: list[tuple[AstNode, Node | Relationship]] = [*self._nodes]
        elements += [(relationship.tree, relationship) for relationship in self._relationships]
        values = [self._bind_element(tree, element) for tree, element in elements]
        match.pattern = ", ".join(
            self._format_path(tree, *path) for tree, path in zip(clause.pattern.paths, paths, strict=True)
        )
        scope = self._scope.bind_variables(match.variables)
        conditions = flatten_operands(clause.where.this, ast.And) if clause.where else []
        for (tree, _), value in zip(elements, values, strict=True):
            if isinstance(value.type, Entity):
                for key, item in tree.properties.entries if tree.properties else ():
                    match.conditions.append(build_equality(get_property(value, key), translate_expression(item, scope)))
                conditions += [tree.where.this] if tree.where else []
        self._check_shortest_paths(clause)
        uniqueness = map(_build_uniqueness_condition, combinations(self._relationships, 2))
        match.conditions += dict.fromkeys(filter(None, uniqueness))
        for condition in conditions:
            try:
                match.conditions.append(require_type(translate_expression(condition, scope), BOOLEAN))
            except ClausesRequiredError:
                match.deferred.append(condition)
        match.has_duplicates = any(map(self._can_repeat_self_loop, self._relationships))
        match.join_hint = self._build_join_hint()
        return match

    def _build_join_hint(self) -> str | None:
        nodes = {node.name: node for _, node in self._nodes}
        conditions = (NODE_LOOKUP.fullmatch(condition.text) for condition in self._match.conditions)
        starts = [lookup[1] for lookup in conditions if lookup and lookup[1] in nodes]
        hops = [hop for relationship in self._relationships if (hop := relationship.convert_to_hop())]
        is_covered = nodes.keys() == {name for hop in hops for name in (hop.source, hop.target)}
        if len(starts) != 1 or len(hops) < max(len(self._relationships), 2) or not is_covered:
            return None
        return build_join_hint(starts[0], hops)

    def _read_path(self, path: AstNode) -> tuple[Node, list[Relationship]]:
        elements, mode = path.elements, "TRAIL"
        if isinstance(shortest := elements[0], ast.ShortestPath):
            elements, mode = shortest.this.elements, "ALL SHORTEST" if shortest.all_ else "SHORTEST"
            if len(elements) != 3 or elements[1].min_hops != 1:
                raise UnsupportedError("shortestPath over anything but one relationship of length *1..")
        if not isinstance(elements[0], ast.NodePattern):
            raise UnsupportedError("a quantified path pattern; use a relationship such as -[:RELATION*1..3]->")
        nodes = [self._read_node(tree) for tree in elements[::2]]
        relationships = []
        for index, tree in enumerate(elements[1::2]):
            left, right = nodes[index : index + 2]
            if tree.variable_length and left is right:  # Ladybug would list the cycle backwards
                right = nodes[index + 1] = self._read_node(ast.NodePattern())
                right.tables = left.tables
                self._match.conditions.append(Value(f"id({left.name}) = id({right.name})", BOOLEAN))
            tables = frozenset(RELATIONSHIP_TABLES.keys() & (tree.types or RELATIONSHIP_TABLES))
            relationships.append(Relationship(create_name("v"), tables, tree, left, right, mode))
        self._relationships += relationships
        return nodes[0], relationships

    def _read_node(self, tree: AstNode) -> Node:
        variable = tree.variable and tree.variable.this
        if not (node := self._named_nodes.get(variable)):
            node, bound = Node(create_name("v"), frozenset(NODE_TABLES)), self._get_bound_entity(variable, is_node=True)
            if bound and isinstance(bound.type, Entity):
                node.tables = bound.type.tables
                if bound.is_pattern_variable:
                    node.name, node.is_new = bound.text, False
            if variable:
                self._named_nodes[variable] = node
        if tree.labels:
            node.tables = select_tables(node.tables, tree.labels.labels)
        self._nodes.append((tree, node))
        return node

    def _get_bound_entity(self, variable: str | None, is_node: bool) -> Value | None:
        bound = self._scope.variables.get(variable) if variable else None
        if bound and not (bound.type is NULL or (isinstance(bound.type, Entity) and bound.type.is_node == is_node)):
            raise VrdError(f"Cypher: `{variable}` is {bound.type}, and cannot be used here in a pattern")
        return bound

    def _infer_tables(self) -> bool:
        """Narrow each element to the tables that its neighbours allow. Returns False if the pattern cannot match."""
        elements: list[Node | Relationship] = [*(node for _, node in self._nodes), *self._relationships]
        previous = None
        while previous != (current := [element.tables for element in elements]):
            previous = current
            for relationship in self._relationships:
                left, right, tree = relationship.left, relationship.right, relationship.tree
                hops = list(relationship.iterate_endpoints())
                if not tree.variable_length:
                    hops = [hop for hop in hops if hop[1] in left.tables and hop[2] in right.tables]
                    relationship.tables &= {hop[0] for hop in hops}
                if tree.min_hops != 0:
                    left.tables &= {hop[1] for hop in hops}
                    right.tables &= {hop[2] for hop in hops}
        is_satisfiable = all(element.tables for element in elements)
        for relationship in self._relationships:
            if not relationship.tables and relationship.tree.min_hops == 0:
                raise UnsupportedError("a variable-length relationship of an unknown type")
            relationship.tables = relationship.tables or frozenset(RELATIONSHIP_TABLES)
        for _, node in self._nodes:
            node.tables = node.tables or frozenset(NODE_TABLES)
        return is_satisfiable

    def _bind_element(self, tree: AstNode, element: Node | Relationship) -> Value:
        match, variable, is_node = self._match, tree.variable and tree.variable.this, isinstance(element, Node)
        bound = self._get_bound_entity(variable, is_node)
        if isinstance(element, Node) and not element.is_new:
            assert bound and isinstance(bound.type, Entity)
            if element.tables != bound.type.tables:
                match.conditions.append(Value(f"label({element.name}) IN {sorted(element.tables)}", BOOLEAN))
            return bound
        value = Value(element.name, Entity(is_node, element.tables), is_pattern_variable=True)
        if not is_node and tree.variable_length:
            if bound or tree.where:
                raise UnsupportedError("a bound variable or WHERE inside a variable-length relationship")
            value = Value(f"rels({element.name})", List(Entity(False, element.tables, element.name)))
            match.marker = match.marker or value.text
        else:
            match.marker = match.marker or f"id({element.name})"
            if not is_node and tree.direction is Direction.BOTH:
                match.undirected_relationships.append(value)
        if element.name not in match.columns:
            match.columns.append(element.name)
        if bound:  # Ladybug can continue a pattern only from a node variable of another pattern
            match.conditions.append(build_equality(value, bound))
        elif variable:
            if not is_node and variable in match.variables:
                raise UnsupportedError(f"the relationship variable `{variable}` twice in one pattern")
            match.variables[variable] = value
        return value

    def _format_path(self, tree: AstNode, first: Node, relationships: list[Relationship]) -> str:
        text = _format_node(first)
        for relationship in relationships:
            detail = f"{relationship.name}:{'|'.join(sorted(relationship.tables))}"
            if relationship.tree.variable_length:
                detail += self._format_hops(relationship)
            text += ARROWS[relationship.tree.direction].format(detail) + _format_node(relationship.right)
        if not tree.variable:
            return text
        name = create_name("v")
        nodes, tables = set(first.tables), set[str]()
        for relationship in relationships:
            tables |= relationship.tables
            nodes |= relationship.right.tables
            if relationship.tree.variable_length:
                nodes |= {table for _, *endpoints in relationship.iterate_endpoints() for table in endpoints}
        may_repeat_nodes = len(relationships) > 1 and any(segment.tree.min_hops == 0 for segment in relationships)
        path = Path(Entity(True, frozenset(nodes), name), Entity(False, frozenset(tables), name), may_repeat_nodes)
        self._match.columns.append(name)
        self._match.variables[tree.variable.this] = Value(name, path)
        return f"{name} = {text}"

    def _format_hops(self, relationship: Relationship) -> str:
        tree = relationship.tree
        max_hops = self._get_longest_trail(relationship) if tree.max_hops is None else tree.max_hops
        if not tree.min_hops <= max_hops <= MAX_HOPS:
            raise UnsupportedError(f"a relationship of length *{tree.min_hops}..{max_hops}")
        text = f"* {relationship.mode} {tree.min_hops}..{max_hops}"
        if not tree.properties:
            return text
        hop = Value(create_name("x"), Entity(False, relationship.tables), is_pattern_variable=True)
        values = {key: translate_expression(item, self._scope) for key, item in tree.properties.entries}
        if not all(value.is_constant for value in values.values()):
            raise UnsupportedError("a variable in the properties of a variable-length relationship")
        conditions = [build_equality(get_property(hop, key), value).text for key, value in values.items()]
        return f"{text} ({hop.text}, {create_name('x')} | WHERE {' AND '.join(conditions or ['true'])})"

    def _get_longest_trail(self, relationship: Relationship) -> int:
        """Ladybug needs an upper bound. Relations stay within an image, and two other hops can enter and leave it."""
        if relationship.mode != "TRAIL":
            return MAX_HOPS
        tables, is_directed = relationship.tables, relationship.tree.direction is not Direction.BOTH
        if "PREDICATE" in tables or not (is_directed or tables == {"RELATION"}):
            raise UnsupportedError("an unbounded path that can leave its image; give an upper bound, as in *1..4")
        return max(self._scope.context.get_statistic(MAX_RELATIONS_PER_IMAGE) + 2, relationship.tree.min_hops)

    def _check_shortest_paths(self, clause: AstNode) -> None:
        """Neo4j finds the shortest of the paths that satisfy the clause, whereas Ladybug filters the shortest."""
        if all(relationship.mode == "TRAIL" for relationship in self._relationships):
            return
        names = {name for name, value in self._match.variables.items() if not isinstance(value.type, Entity)}
        identifiers = (node.this for node in iterate_nodes(clause.where) if isinstance(node, ast.Identifier))
        is_filtered = not names.isdisjoint(identifiers)
        if is_filtered or len(self._relationships) > 1:
            raise UnsupportedError("shortestPath beside other relationships, or with a condition on the path")

    def _can_repeat_self_loop(self, relationship: Relationship) -> bool:
        get_statistic = self._scope.context.get_statistic
        is_undirected = relationship.tree.direction is Direction.BOTH and relationship.mode == "TRAIL"
        return is_undirected and any(get_statistic(HAS_SELF_LOOP.format(table)) for table in relationship.tables)


def _format_node(node: Node) -> str:
    return f"({node.name}:{':'.join(sorted(node.tables))})" if node.is_new else f"({node.name})"


def _build_uniqueness_condition(pair: tuple[Relationship, Relationship]) -> Value | None:
    """Neo4j matches a relationship at most once in a clause."""
    first, second = sorted(pair, key=lambda relationship: bool(relationship.tree.variable_length))
    if first.tables.isdisjoint(second.tables):
        return None
    first_ids, second_ids = (f"properties(rels({relationship.name}), '_id')" for relationship in (first, second))
    if first.tree.variable_length:
        both = f"list_concat({first_ids}, {second_ids})"
        return Value(f"size(list_distinct({both})) = size({both})", BOOLEAN)
    if second.tree.variable_length:
        return Value(f"NOT list_contains({second_ids}, id({first.name}))", BOOLEAN)
    names = [first.name, second.name]
    # An object has one relationship of each of these types, and comparing nodes spares Ladybug a join.
    objects = [
        node.name
        for relationship in pair
        for node in (relationship.left, relationship.right)
        if node.tables == {"Object"}
    ]
    if first.tables | second.tables in ({"HAS_OBJECT"}, {"INSTANCE_OF"}) and len(objects) == 2:
        names = objects
    return Value("id({}) <> id({})".format(*names), BOOLEAN)
