"""Creates compatibility fixtures from this version of vrd: `python -m tests.formats.freeze NAME`.

It writes `tests/formats/NAME/`, which is never changed afterwards.
"""

import gzip
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.formats.queries import NETWORKS, QUERY_COMMANDS, RESULTS_FILE, compute_scores
from tests.servers import install_postgresql, run_postgresql
from tests.vision.synthetic_datasets import COLOURS, write_stacks

# The stores contain absolute paths, so they are created in a directory whose path names no user.
WORKING_DIRECTORY = Path("/tmp/vrd-example")
CAPTIONS = "caption\nA cup is on a book.\nA lamp is next to a box.\nA book is under a café table.\nA cup is on a box.\n"


def run_vrd(*arguments):
    command = [sys.executable, "-m", "vrd", *map(str, arguments)]
    return subprocess.run(command, cwd=WORKING_DIRECTORY, check=True, stdout=subprocess.PIPE, text=True).stdout


def write_inputs():
    write_stacks(WORKING_DIRECTORY / "stacks", {"train": 12, "val": 3, "test": 3})
    (WORKING_DIRECTORY / "captions.csv").write_text(CAPTIONS, encoding="utf-8")
    (WORKING_DIRECTORY / "story.txt").write_text(
        "The old man rode a horse. He was tired, and then he sat on a bench.\n"
    )
    (WORKING_DIRECTORY / "sites.csv").write_text("photo,site\ntest-0.png,north\n")
    (WORKING_DIRECTORY / "aliases.txt").write_text("cup: mug\n")
    generator = random.Random(0)
    words = [*COLOURS, "mug", "on", "under", "next", "to", "table", "man", "horse", "bench", "ride", "sit"]
    lines = [" ".join([word, *(f"{generator.gauss():.2f}" for _ in range(8))]) for word in words]
    (WORKING_DIRECTORY / "words.txt").write_text("\n".join(lines))


def fill_store():
    """Fill every table except the change log. On the second call, training reuses its finished output."""
    run_vrd("kb", "ingest", "captions.csv", "story.txt")
    run_vrd("data", "add", "stacks", "--aliases", "aliases.txt")
    for network, settings in NETWORKS.items():
        options = [f"--set={setting}" for setting in ("width=8", "vectors=words.txt", *settings)]
        run_vrd("train", "--recipe", network, *options, "--out", network)
    run_vrd("predict", "stacks/images/test-0.png", "--boxes", "stacks/test.jsonl", "--metadata", "sites.csv")
    return {name: json.loads(run_vrd(*command, "--format", "json")) for name, command in QUERY_COMMANDS.items()}


def write_fixtures(output_directory):
    WORKING_DIRECTORY.mkdir()
    output_directory.mkdir()
    for name in [name for name in os.environ if name.startswith("VRD_")]:
        del os.environ[name]
    write_inputs()
    results = {"embedded": fill_store()}
    with closing(sqlite3.connect(WORKING_DIRECTORY / ".vrd/vrd.sqlite")) as store:
        store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    (output_directory / "vrd.sqlite.gz").write_bytes(
        gzip.compress((WORKING_DIRECTORY / ".vrd/vrd.sqlite").read_bytes(), mtime=0)
    )
    shutil.copytree(
        WORKING_DIRECTORY / ".vrd/datasets",
        output_directory / "datasets",
        ignore=lambda _, names: [n for n in names if "." not in n],
    )
    shutil.copytree(WORKING_DIRECTORY / "stacks", output_directory / "stacks")
    for network in NETWORKS:
        shutil.copytree(
            WORKING_DIRECTORY / network,
            output_directory / network,
            ignore=shutil.ignore_patterns("*.png", "*.jsonl", ".*"),
        )
        shutil.copy(WORKING_DIRECTORY / "words.txt", output_directory / network)
        results[network] = compute_scores(run_vrd, output_directory, network, WORKING_DIRECTORY)
    with run_postgresql() as variables:
        os.environ.update(variables, VRD_HOME=str(WORKING_DIRECTORY / "other"))
        results["servers"] = fill_store()
        dump = [install_postgresql(None) / "pg_dump", "--inserts", "--no-owner", variables["VRD_DATABASE_URL"]]
        lines = subprocess.check_output(dump).splitlines(keepends=True)
    statements = b"".join(line for line in lines if not line.startswith((b"--", b"\\")))
    (output_directory / "postgresql.sql.gz").write_bytes(gzip.compress(statements, mtime=0))
    (output_directory / RESULTS_FILE).write_bytes(gzip.compress(json.dumps(results).encode(), mtime=0))
    shutil.rmtree(WORKING_DIRECTORY)


if __name__ == "__main__":
    write_fixtures(Path(__file__).parent.absolute() / sys.argv[1])
