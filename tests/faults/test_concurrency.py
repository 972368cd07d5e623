import json

from tests.faults.processes import Command
from tests.faults.snapshots import take_snapshot

COUNT_MENTIONS = "MATCH (:Concept)-[p:PREDICATE {corpus: 'triplets'}]->(:Concept) RETURN sum(p.count) AS n"
ROWS_PER_TABLE = 800


def test_concurrent_commands_equal_sequential_commands(reset_workspace, vrd, inputs, model, tmp_path):
    tables, photos = sorted(inputs.glob("tables/*")), sorted(inputs.glob("stacks/images/test-*"))
    writers = [
        ["kb", "ingest", *tables[:4], inputs / "captions", "--workers", 1],
        ["kb", "ingest", *reversed(tables[2:]), "--workers", 1],
        ["predict", *photos, "--model", model, "--boxes", inputs / "stacks/test.jsonl"],
    ]
    assert [vrd(*arguments).status for arguments in writers] == [0, 0, 0]
    expected = take_snapshot()

    reset_workspace()
    running, counts = [Command(arguments, tmp_path) for arguments in writers], []
    while any(command.process.is_alive() for command in running):
        sql_outcome = vrd(
            "sql", "SELECT sum(count) AS n FROM triplet_counts WHERE corpus = 'triplets'", "--format", "jsonl"
        )
        if "there is no workspace" not in sql_outcome.err:
            graph_outcome = vrd("query", COUNT_MENTIONS, "--format", "jsonl")
            assert (sql_outcome.status, graph_outcome.status) == (0, 0), sql_outcome.err + graph_outcome.err
            counts.append([json.loads(outcome.out)["n"] or 0 for outcome in (sql_outcome, graph_outcome)])
    for command in running:
        status, _, err = command.wait_for_exit()
        assert status == 0, err
    assert take_snapshot() == expected
    # Each graph result covers whole documents, and includes all that was committed before the query.
    assert counts and all(projected % ROWS_PER_TABLE == 0 and projected >= committed for committed, projected in counts)
