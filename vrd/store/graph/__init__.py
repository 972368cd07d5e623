"""The graph projection of the SQL store, on Ladybug or Neo4j."""
