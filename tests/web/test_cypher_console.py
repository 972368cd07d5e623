"""The Cypher endpoint, on both engines."""

import socket

import pytest

from vrd.web.limits import LIMITS


def post_query(client, query, **parameters):
    return client.post("/api/cypher", json={"query": query, "parameters": parameters})


def test_queries_return_rows_photo_ids_and_truncation(client, photos):
    first_rows = [
        post_query(client, example["query"]).json()["rows"][0] for example in client.get("/api/cypher/examples").json()
    ]
    assert first_rows == [
        [photos["a-rider.jpg"].path, "person", "ride", "horse", "predicted", 0.8],
        ["dog", "on", "sofa", "tiny", 27],
        [photos["a-rider.jpg"].path, "tiny", 2],
        ["man", "ride", "captions", 3],
        ["dog", "on", "sofa", 27, 1],
        ["tiny", "dog", 27, 1],
    ]

    rider = photos["a-rider.jpg"]
    response = post_query(client, "MATCH (i:Image {id: $id}) RETURN i, i.path, i.width", id=rider.id).json()
    assert response["rows"][0][1:] == [rider.path, 400] and not response["truncated"]
    assert response["photos"] == {rider.id: rider.id, rider.path: rider.id}

    for rows in (LIMITS.cypher_rows, LIMITS.cypher_rows + 1):
        response = post_query(client, f"UNWIND range(1, {rows}) AS n RETURN n").json()
        assert (len(response["rows"]), response["truncated"]) == (LIMITS.cypher_rows, rows > LIMITS.cypher_rows)

    ((day, infinite, long),) = post_query(client, "RETURN date('2024-05-01'), 1.0 / 0.0, range(1, 9999)").json()["rows"]
    assert (day, infinite, len(long)) == ("2024-05-01", "Infinity", LIMITS.cypher_cell_characters + 1)

    for invalid_query in ("MATCH (i:Image RETURN i", "RETURN $missing", "RETURN '\0"):
        assert post_query(client, invalid_query).status_code == 400


def test_queries_cannot_write_or_access_files_or_urls(client, tmp_path):
    (secret := tmp_path / "secret.csv").write_text("word\nswordfish\n")
    output_file = tmp_path / "out.csv"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/rows.csv"
        queries = [
            "CREATE (:Concept {name: 'intruder'})",
            "MATCH (c:Concept) WITH c LIMIT 1 CREATE (:Concept {name: 'intruder'})",
            "MATCH (o:Object) SET o.label = 'changed'",
            "MATCH (i:Image) DETACH DELETE i",
            f"COPY (MATCH (c:Concept) RETURN c.name) TO '{output_file}'",
            f"RETURN 1; COPY (MATCH (c:Concept) RETURN c.name) TO '{output_file}'",
            f"EXPORT DATABASE '{output_file}'",
            f"LOAD FROM '{secret}' RETURN *",
            f"WITH 1 AS n LOAD FROM '{secret}' RETURN *",
            f"WITH 1 AS n load/**/from '{secret}' RETURN *",
            f"CALL read_csv_serial('{secret}') RETURN *",
            f"CALL `read_csv_parallel`('{secret}') RETURN *",
            f"WITH 1 AS n LOAD CSV FROM '{secret.as_uri()}' AS row RETURN row",
            f"WITH 1 AS n LOAD FROM '{url}' RETURN *",
            f"WITH 1 AS n LOAD CSV FROM '{url}' AS row RETURN row",
            f"WITH 1 AS n \\u004cOAD CSV FROM '{url}' AS row RETURN row",
            f"CALL {{ LOAD CSV FROM '{url}' AS row RETURN row }} RETURN row",
            f"INSTALL httpfs FROM '{url}'",
        ]
        snapshot_query = (
            "MATCH (n) OPTIONAL MATCH (n)-[:INSTANCE_OF]->(c:Concept) RETURN n.label, c.name ORDER BY n.label, c.name"
        )
        before = post_query(client, snapshot_query).json()["rows"]
        for query in queries:
            response = post_query(client, query)
            assert response.status_code == 400 and "swordfish" not in response.text, query
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not output_file.exists() and post_query(client, snapshot_query).json()["rows"] == before


def test_long_query_times_out(client, monkeypatch):
    monkeypatch.setattr(LIMITS, "cypher_seconds", 1)
    cartesian_pattern = ", ".join(f"({name}:Object)" for name in "abcdef")
    response = post_query(client, f"MATCH {cartesian_pattern} RETURN sum(a.x1 * b.x1 + c.x1 * d.x1 + e.x1 * f.x1)")
    assert response.status_code == 400 and "stopped after 1 s" in response.json()["detail"]
    monkeypatch.setattr(LIMITS, "cypher_seconds", 30)
    assert post_query(client, "RETURN 1").json()["rows"] == [[1]]
