"""Search and the explorer on a Neo4j server where other applications use the same labels."""

import pytest

from tests.search.scenes import build_photo
from tests.servers import create_neo4j_driver
from vrd.store.scenes.writing import store_predictions

CREATE_FOREIGN_NODES = """
UNWIND [['tiny', 0.9, '2024-05-01'], ['tiny', 'high', datetime()], [null, 'high', 7]] AS kind
CREATE (i:Image {id: 'theirs', path: 'theirs.jpg', taken: kind[2]})-[:HAS_TAG]->(:Tag {key: 'site', value: 'x'})
FOREACH (name IN ['horse', 7] |
    CREATE (i)-[:HAS_OBJECT]->(s:Object {label: 'man', source: kind[0], score: kind[1]}),
        (i)-[:HAS_OBJECT]->(o:Object {label: name, source: kind[0], score: kind[1]}),
        (s)-[:RELATION {predicate: 'ride', source: kind[0], score: kind[1]}]->(o),
        (s)-[:INSTANCE_OF]->(a:Concept {name: 'man'}), (o)-[:INSTANCE_OF]->(b:Concept {name: name}),
        (a)-[:PREDICATE {name: 'ride', count: 'many'}]->(b))"""
LINK_FOREIGN_NODES = """
MATCH (o:Vrd:Object {label: 'horse'})
CREATE (:Image {id: 'album'})-[:HAS_OBJECT]->(o)-[:INSTANCE_OF]->(:Concept {name: ['equine']})"""


@pytest.mark.parametrize("setup", ["servers"], indirect=True)
def test_foreign_nodes_do_not_change_results(create_client, store, servers):
    fields = {"taken": "2024-05-01T00:00:00", "metadata": {"site": "x"}}
    store_predictions(
        store, "tiny", [build_photo("a", "man/ride/horse", **fields), build_photo("b", "man", "horse", "hat")]
    )
    client = create_client(store)
    phrases = ["man riding a horse", "horse", "* * *", "man without a hat", "horse and no hat"]
    searches = [{"q": q} | filters for q in phrases for filters in ({}, {"until": "2024", "where": "site=x"})]

    def collect_results():
        examples = client.get("/api/cypher/examples").json()
        rows = [list(store.run_cypher(example["query"]).rows) for example in examples]
        return [client.get("/api/photos", params=parameters).json() for parameters in searches] + rows

    before = collect_results()
    assert all(page["total"] for page in before[: len(searches)])
    with create_neo4j_driver(servers) as driver:
        driver.execute_query(CREATE_FOREIGN_NODES)
        driver.execute_query(LINK_FOREIGN_NODES)
    assert collect_results() == before
