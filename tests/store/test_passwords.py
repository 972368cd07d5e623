import logging
import os
import socket
import traceback
from urllib.parse import quote

import psycopg
import pytest
from psycopg.sql import SQL

from tests.store.examples import assert_graph_equals_sql, assert_one_line_error, fill_store, only_servers
from vrd.errors import VrdError
from vrd.settings import Settings
from vrd.store import Store

SQL_URL_VARIABLE, GRAPH_URL_VARIABLE = "VRD_DATABASE_URL", "VRD_NEO4J_URL"
# UP is the real server's address, and DOWN one where nothing listens.
INVALID_SETTINGS = [
    (SQL_URL_VARIABLE, "postgresql://vrd:s3cret@DOWN/vrd", "refused"),
    (SQL_URL_VARIABLE, "postgresql://vrd@DOWN/vrd?password=s3cret", "refused"),
    (SQL_URL_VARIABLE, "postgresql://vrd:s3cret@UP/postgres", "password"),
    (SQL_URL_VARIABLE, "postgresql://vrd:s3cret/#%zz: é'@UP/postgres", "password"),
    (SQL_URL_VARIABLE, "postgresql://vrd:s3cret@UP/postgres?colour=red", "colour"),
    (SQL_URL_VARIABLE, "postgresql://vrd:s3cret@UP/postgres?port=x", "must be|port"),
    (SQL_URL_VARIABLE, "postgresql://vrd:my@s3cret@DOWN/vrd", "%40"),
    (SQL_URL_VARIABLE, "postgresql://vrd:my@s3cret?x@DOWN/vrd", "%40"),
    (SQL_URL_VARIABLE, "postgresql://DOWN/vrd?password=my@s3cret", "%40"),
    (SQL_URL_VARIABLE, "postgresql://vrd@DOWN/vrd&password=s3cret", "must be"),
    (SQL_URL_VARIABLE, "postgresql://vrd:s3cret/vrd", "must be"),
    (SQL_URL_VARIABLE, "postgresql://vrd:s3cret\udce9@DOWN/vrd", "invalid Unicode"),
    (SQL_URL_VARIABLE, "postgresql://vrd:s3cret@DOWN/vrd\r", "line break"),
    (SQL_URL_VARIABLE, "host=127.0.0.1 password=s3cret", "must be"),
    (SQL_URL_VARIABLE, "mysql://vrd:s3cret@DOWN/vrd", "must be"),
    (SQL_URL_VARIABLE, "sqlite://vrd:s3cret@DOWN/vrd", "must be"),
    (GRAPH_URL_VARIABLE, "bolt://DOWN", "does not answer"),
    (GRAPH_URL_VARIABLE, "neo4j://DOWN", "does not answer"),
    (GRAPH_URL_VARIABLE, "http://DOWN", "must be"),
    (GRAPH_URL_VARIABLE, "bolt://neo4j:s3cret@DOWN", "VRD_NEO4J_PASSWORD"),
    (GRAPH_URL_VARIABLE, "bolt://neo4j:s3cret", "must be"),
    (GRAPH_URL_VARIABLE, "neo4j://DOWN?password=s3cret", "VRD_NEO4J_PASSWORD"),
    ("VRD_NEO4J_PASSWORD", "s3cret", "rejected the credentials"),
    ("VRD_NEO4J_PASSWORD", "s3cret\udce9", "invalid Unicode"),
    ("VRD_NEO4J_DATABASE", "missing", "missing"),
]


@only_servers
def test_invalid_setting_gives_one_line_error_without_the_password(store, vrd, monkeypatch, caplog):
    fill_store(store)
    caplog.set_level(logging.DEBUG)
    server_address = os.environ[SQL_URL_VARIABLE].split("@")[1].split("/")[0]
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        for variable, value, cause in INVALID_SETTINGS:
            with monkeypatch.context() as patch:
                patch.setenv(
                    variable,
                    value.replace("DOWN", f"127.0.0.1:{unused_socket.getsockname()[1]}").replace("UP", server_address),
                )
                outcome = vrd("query", "RETURN 1")
                with pytest.raises(VrdError) as caught, Store(Settings.from_environment()) as misconfigured_store:
                    misconfigured_store.describe_sql_engine() + misconfigured_store.describe_graph_engine()
            assert_one_line_error(outcome, cause)
            assert "s3cret" not in outcome.err + "".join(traceback.format_exception(caught.value)) + caplog.text, value
    assert_graph_equals_sql(store)


@only_servers
def test_unprivileged_role_with_special_characters_works_and_password_is_not_stored(store, vrd, monkeypatch, tmp_path):
    password, address = "s3cret @/?#%&='\\é", os.environ[SQL_URL_VARIABLE].split("@")[1]
    with psycopg.connect(os.environ[SQL_URL_VARIABLE], autocommit=True) as server:
        server.execute("DROP ROLE IF EXISTS ordinary")
        server.execute(
            SQL("CREATE ROLE ordinary LOGIN PASSWORD {}; GRANT ALL ON SCHEMA public TO ordinary").format(password)
        )
    for url in ("postgresql://ordinary:{}@ADDRESS", "postgresql://ordinary@ADDRESS?password={}"):
        monkeypatch.setenv(SQL_URL_VARIABLE, url.replace("ADDRESS", address).format(quote(password, safe="")))
        with Store(Settings.from_environment()) as role_store:
            fill_store(role_store)
            assert_graph_equals_sql(role_store)
            output = f"{role_store.settings} {role_store.describe_sql_engine()} {role_store.describe_graph_engine()}"
        output += vrd("query", "MATCH (w:VrdWorkspace) RETURN w", "--timeout", 60).out
        assert "identities" in output
        assert "s3cret" not in output
        assert os.environ["VRD_NEO4J_PASSWORD"] not in output
    assert not list(tmp_path.rglob("*"))
