"""Translation of Neo4j's Cypher 5 into Ladybug's dialect: a query gives Neo4j's rows or an UnsupportedError."""
