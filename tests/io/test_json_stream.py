import json
import random
from collections.abc import Iterator

import pytest

from vrd.errors import VrdError
from vrd.io.json_stream import open_json

SCALARS = [0, -1.5e-7, 10**30, float("-inf"), True, None, "", 'a "NaN", [\\', "\U0001f600" * 9, "x" * 70]


def generate_value(rng, depth=3):
    indices = range(rng.randrange(4))
    if not depth or rng.random() < 0.3:
        return rng.choice(SCALARS)
    if rng.random() < 0.5:
        return [generate_value(rng, depth - 1) for _ in indices]
    return {f"key {n}": generate_value(rng, depth - 1) for n in indices}


def read_members(file):
    with open_json(file, "a test") as stream:
        return {key: list(value) if isinstance(value, Iterator) else value for key, value in stream.iterate_members()}


@pytest.mark.parametrize("chunk_size", [1, 7, 50, 1 << 16])
def test_stream_parses_json_and_rejects_truncation_at_any_chunk_size(tmp_path, monkeypatch, chunk_size):
    monkeypatch.setattr("vrd.io.json_stream.CHUNK_CHARACTERS", chunk_size)
    rng, file = random.Random(chunk_size), tmp_path / "a.json"
    for _ in range(40):
        content = {str(n): generate_value(rng) for n in range(rng.randrange(6))}
        text = json.dumps(content, indent=rng.choice([None, 2]))
        file.write_text(text)
        assert read_members(file) == content
        with open_json(file, "a test") as stream:
            assert [key for key, _ in stream.iterate_members()] == list(content)

        truncated_length = rng.randrange(len(text))
        file.write_text(text[:truncated_length])
        with pytest.raises(VrdError, match=r"a\.json, line \d+, column \d+: not a test"):
            read_members(file)


@pytest.mark.parametrize("chunk_size", [3, 1 << 16])
@pytest.mark.parametrize(
    "text", ['{"a": [1,\n 2 3]}', '{"a": [\n\n {"b": tru}, 1]}', '{"a": 1}\n{}', '{"a": 1,\n 2: 3}']
)
def test_syntax_error_position_matches_json_module(tmp_path, monkeypatch, chunk_size, text):
    monkeypatch.setattr("vrd.io.json_stream.CHUNK_CHARACTERS", chunk_size)
    (file := tmp_path / "a.json").write_text(text := '{"z": [' + "0,\n" * 50 + "0], " + text[1:])
    with pytest.raises(json.JSONDecodeError) as expected_error:
        json.loads(text)
    with pytest.raises(
        VrdError, match=f"line {expected_error.value.lineno}, column {expected_error.value.colno}: .*invalid JSON"
    ):
        read_members(file)
