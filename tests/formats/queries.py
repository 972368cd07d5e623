"""The queries whose results each release records, and every later release must reproduce."""

import json

RESULTS_FILE = "answers.json.gz"
NETWORKS = {
    "default": ["members=1", "reading_steps=20", "epochs=30"],
    "ronnie": ["pixels=false", "epochs=30"],
    "dsr": ["pixels=false", "epochs=30"],
}
QUERY_COMMANDS = {
    "documents": ["sql", "SELECT id, corpus, kind, path, sentences, words, triplets, counted FROM documents"],
    "mentions": ["sql", "SELECT corpus, subject, predicate, object, sentence, subject_words, count FROM mentions"],
    "datasets": ["sql", "SELECT name, path, images, objects, relations FROM datasets"],
    "models": ["sql", "SELECT name, folder, dataset, created FROM models"],
    "splits": ["sql", "SELECT image_id, kind, source, split FROM scenes"],
    "counts": [
        "query",
        "MATCH (s:Concept)-[p:PREDICATE]->(o:Concept) RETURN s.name, p.name, o.name, p.corpus, p.count",
    ],
    "tags": ["query", "MATCH (i:Image)-[:HAS_TAG]->(t:Tag) RETURN i.path, t.key, t.value"],
    "relations": [
        "query",
        """MATCH (i:Image)-[:HAS_OBJECT]->(s:Object)-[r:RELATION]->(o:Object) RETURN i.id, i.path, i.width, i.height,
        s.label, s.x1, s.y1, s.x2, s.y2, r.predicate, r.score, r.kind, r.source, o.label, o.x1, o.score""",
    ],
}


def compute_scores(run, fixture_directory, network, output_directory):
    """A model's score for each predicate of each pair in the test photos."""
    predictions_path = output_directory / f"{network}.jsonl"
    run(
        "eval",
        "--task",
        "accuracy",
        "--model",
        fixture_directory / network,
        "--data",
        fixture_directory / "stacks",
        "--save-predictions",
        predictions_path,
    )
    return {
        f"{graph['image']} {relation['subject']} {relation['predicate']} {relation['object']}": relation["score"]
        for graph in map(json.loads, predictions_path.read_text().splitlines())
        for relation in graph["relations"]
    }
