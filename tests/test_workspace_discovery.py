"""Which workspace a command or `Workspace()` uses when VRD_HOME is not set."""

import os

import pytest

from vrd import Settings, VrdError, Workspace


@pytest.fixture
def subdirectory(tmp_path, monkeypatch):
    monkeypatch.delenv("VRD_HOME")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "facts.jsonl").write_text('{"subject": "man", "predicate": "ride", "object": "horse"}\n')
    (directory := tmp_path / "photos" / "2024").mkdir(parents=True)
    return directory


def test_command_announces_new_workspace_and_finds_it_from_subdirectory(vrd, tmp_path, subdirectory, monkeypatch):
    assert f"Created a new workspace at {tmp_path / '.vrd'}" in vrd("kb", "ingest", "facts.jsonl").err
    monkeypatch.chdir(subdirectory)
    outcome = vrd("kb", "ingest", "../../facts.jsonl", "--corpus", "second")
    assert outcome.status == 0 and "Created" not in outcome.err
    assert vrd("sql", "SELECT count(*) AS n FROM triplet_counts", "--format", "csv").out == "n\n2\n"
    assert list(subdirectory.iterdir()) == []


def test_python_api_announces_new_workspace_and_finds_it(tmp_path, subdirectory, monkeypatch, caplog):
    monkeypatch.setattr("vrd.store.sql.database.log.handlers", [caplog.handler])
    with Workspace() as workspace:
        workspace.kb.ingest("facts.jsonl")
    assert {record.levelname for record in caplog.records if "Created a new workspace" in record.message} == {"WARNING"}
    monkeypatch.chdir(subdirectory)
    for argument in (None, Settings()):
        with Workspace(argument) as workspace:
            assert workspace.sql("SELECT predicate FROM triplet_counts").predicate.tolist() == ["ride"]


def test_nearest_workspace_wins_and_variable_overrides_it(tmp_path, subdirectory, monkeypatch):
    monkeypatch.chdir(subdirectory)
    for directory in (tmp_path, subdirectory.parent, subdirectory):
        (directory / ".vrd").mkdir()
        assert Settings.from_environment().home.absolute() == directory / ".vrd"
    assert Settings.from_environment({"VRD_HOME": str(tmp_path / "other")}).home == tmp_path / "other"


def test_ancestor_workspace_of_another_account_is_rejected(tmp_path, subdirectory, monkeypatch):
    (home := tmp_path / ".vrd").mkdir()
    monkeypatch.chdir(subdirectory)
    monkeypatch.setattr(os, "geteuid", lambda: home.stat().st_uid + 1)
    with pytest.raises(VrdError, match=f"belongs to another account; set VRD_HOME={home}"):
        Workspace()
