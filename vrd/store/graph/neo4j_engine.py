"""The connection to a Neo4j server, and the translation of its errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import neo4j
from neo4j.exceptions import (
    AuthError,
    ConfigurationError,
    ConnectionAcquisitionTimeoutError,
    DriverError,
    Neo4jError,
    ServiceUnavailable,
    SessionExpired,
)

from vrd.errors import EngineError, VrdError
from vrd.settings import Settings
from vrd.store.graph.engine import GraphVersion, Owner
from vrd.store.graph.neo4j_graph import Neo4jGraph
from vrd.store.results import get_first_line

# Any other URL is rejected, since it could contain a password and the URL appears in messages.
URL_PATTERN = re.compile(
    r"((?:neo4j|bolt)(?:\+s|\+ssc)?://(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::\d{1,5})?)/?(\?policy=\w+)?"
)
MIN_SERVER_VERSION = (5, 21)  # the first to accept the `CYPHER 5` prefix
CONNECT_TIMEOUT_SECONDS = 5
MAX_RETRY_SECONDS = 15
MAX_IDLE_SECONDS = 1
"""A pooled connection that was unused for longer is tested first, in case the server has been restarted."""


class Neo4jEngine:
    reload_fraction = 0.5

    def __init__(self, url: str, settings: Settings) -> None:
        url_error = VrdError(
            "VRD_NEO4J_URL must be like neo4j://HOST:7687 or bolt://HOST:7687; set the credentials in "
            "VRD_NEO4J_USER and VRD_NEO4J_PASSWORD"
        )
        if not (address := URL_PATTERN.fullmatch(url)):
            raise url_error
        self._address, self._name, self._database = address[1], f"Neo4j ({address[1]})", settings.neo4j_database
        self._server_agent = ""
        try:
            self._driver = neo4j.GraphDatabase.driver(
                url,
                auth=(settings.neo4j_user, settings.neo4j_password) if settings.neo4j_password else None,
                connection_timeout=CONNECT_TIMEOUT_SECONDS,
                connection_acquisition_timeout=2 * CONNECT_TIMEOUT_SECONDS,
                liveness_check_timeout=MAX_IDLE_SECONDS,
                max_transaction_retry_time=MAX_RETRY_SECONDS,
                notifications_min_severity="OFF",
                telemetry_disabled=True,
            )
        except DriverError, ValueError:
            raise url_error from None

    def describe_engine(self) -> str:
        self.read_version()
        return f"{self._server_agent.replace('/', ' ')} at {self._address}"

    def read_version(self) -> GraphVersion | None:
        with self.open_reader() as graph:
            return graph.read_version()

    def close(self) -> None:
        self._driver.close()

    @contextmanager
    def open_reader(self) -> Iterator[Neo4jGraph]:
        # Bookmarks give read-your-writes consistency across a cluster's members.
        bookmarks = self._driver.execute_query_bookmark_manager
        try:
            with self._driver.session(
                database=self._database, default_access_mode=neo4j.READ_ACCESS, bookmark_manager=bookmarks
            ) as session:
                self._server_agent = self._server_agent or self._validate_server_version(session)
                yield Neo4jGraph(session, self._name)
        except AuthError as error:
            raise EngineError(
                f"{self._name} rejected the credentials: check VRD_NEO4J_USER and VRD_NEO4J_PASSWORD"
            ) from error
        except ConfigurationError as error:  # the driver cannot switch its notifications off
            raise self._build_version_error() from error
        except (ServiceUnavailable, SessionExpired, ConnectionAcquisitionTimeoutError) as error:
            cause = get_first_line(error.__cause__ or error)
            raise EngineError(f"{self._name} does not answer: start it, or check VRD_NEO4J_URL ({cause})") from error
        except (DriverError, Neo4jError) as error:
            cause = get_first_line(error.message if isinstance(error, Neo4jError) else error)
            raise EngineError(f"{self._name}: {cause}") from error

    @contextmanager
    def open_writer(self, owner: Owner, *, rebuild: bool, take_over: bool) -> Iterator[Neo4jGraph]:
        with self.open_reader() as graph:
            if rebuild:
                graph.create_indexes()
            graph.claim_ownership(owner, take_over)
            yield graph

    def _validate_server_version(self, session: neo4j.Session) -> str:
        """Return the server's agent string, such as `Neo4j/5.26.0`. Raises below MIN_SERVER_VERSION."""
        agent = session.run("RETURN 1").consume().server.agent
        if tuple(map(int, re.findall(r"\d+", agent.partition("/")[2]))) < MIN_SERVER_VERSION:
            raise self._build_version_error()
        return agent

    def _build_version_error(self) -> EngineError:
        major, minor = MIN_SERVER_VERSION
        return EngineError(f"{self._name} is too old: vrd needs Neo4j {major}.{minor} or later")
