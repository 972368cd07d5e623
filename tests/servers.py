"""Real PostgreSQL and Neo4j servers, on loopback and with temporary data.

`python -m tests.servers` starts both, prints the variables that point vrd at them, and runs until interrupted.
"""

import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import neo4j
import psycopg
from filelock import FileLock
from platformdirs import site_cache_path

from vrd.errors import VrdError
from vrd.runtime import conda
from vrd.settings import Settings, get_cache_directory
from vrd.store.graph.engine_factory import create_graph_engine

NEO4J_VERSION = "2026.10.2"
JAVA_VERSION = 25
POSTGRESQL_VERSION = 18
START_TIMEOUT_SECONDS = 240

POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>vrd</groupId> <artifactId>test-server</artifactId> <version>1</version>
  <dependencies><dependency>
    <groupId>org.neo4j</groupId> <artifactId>neo4j</artifactId> <version>{NEO4J_VERSION}</version>
    <exclusions><exclusion>
      <!-- Not on Maven Central, and used only to import Parquet files. -->
      <groupId>blue.strategic.parquet</groupId> <artifactId>parquet-floor</artifactId>
    </exclusion></exclusions>
  </dependency></dependencies>
</project>
"""

# The default language is that of Neo4j's own distribution.
NEO4J_CONF = """db.query.default_language=CYPHER_25
server.fleet_discovery.enabled=false
dbms.fleet_manager.enabled=false
server.bolt.enabled=true
server.bolt.listen_address=127.0.0.1:{port}
server.bolt.advertised_address=127.0.0.1:{port}
server.http.enabled=false
server.https.enabled=false
dbms.security.auth_enabled=true
dbms.usage_report.enabled=false
client.allow_telemetry=false
server.memory.pagecache.size={cache}m
db.tx_log.preallocate=false
"""

# The options below shorten a test run. Benchmarks do not use them.
TEST_POSTGRESQL_SETTINGS = ["fsync=off", "full_page_writes=off", "jit=off", "scram_iterations=1"]
# Each test changes the graph's statistics, which would invalidate the cached query plans.
TEST_NEO4J_SETTINGS = ["dbms.cypher.statistics_divergence_threshold=1"]
TEST_JVM_OPTIONS = [
    "-XX:TieredStopAtLevel=1",  # the optimizing compiler costs more time than it saves in a few minutes
    "-XX:ReservedCodeCacheSize=256m",  # the option above lowers the default to 48 MB
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
]


@contextmanager
def run_test_servers():
    """Yield the `VRD_*` variables of both servers, configured for many short tests."""
    with (
        run_postgresql(TEST_POSTGRESQL_SETTINGS) as sql_variables,
        run_neo4j(settings=TEST_NEO4J_SETTINGS, jvm_options=TEST_JVM_OPTIONS) as graph_variables,
    ):
        # `labels()` lists labels in order of first use. This fixes that order, whichever test runs first.
        settings = Settings.from_environment(graph_variables)
        with closing(create_graph_engine(settings)) as engine, engine.open_reader() as graph:
            graph.create_indexes()
        yield sql_variables | graph_variables


@contextmanager
def run_postgresql(settings=()):
    """Yield the `VRD_*` variables of a new server. Raises VrdError if it cannot be installed or started."""
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None
    port, password = find_free_port(), secrets.token_hex(12)
    with TemporaryDirectory(prefix="vrd-postgresql-") as name:
        home = Path(name)
        bin_directory = install_postgresql(user)
        (home / "password").write_text(password)
        if user:
            for path in (home, home / "password"):
                shutil.chown(path, user)
        initdb_options = [
            "-U",
            "vrd",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ]
        initdb_options += [f"--set={setting}" for setting in settings]
        run_command([bin_directory / "initdb", "-D", "data", *initdb_options], cwd=home, user=user)
        url = f"postgresql://vrd:{password}@127.0.0.1:{port}/postgres"
        command = [bin_directory / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with run_server(
            command, home, lambda: psycopg.connect(url).close(), psycopg.OperationalError, signal.SIGINT, user=user
        ):
            yield {"VRD_DATABASE_URL": url}


def install_postgresql(user):
    """Install conda-forge's build. A `user` other than root cannot read root's cache, so it uses the site cache."""
    return (
        conda.install_packages(f"postgresql={POSTGRESQL_VERSION}", cache=site_cache_path("vrd") if user else None)
        / "bin"
    )


@contextmanager
def run_neo4j(heap_mb=1000, settings=(), jvm_options=()):
    """Yield the `VRD_*` variables of a new server. Raises VrdError if it cannot be installed or started."""
    java = find_java()
    jars = fetch_neo4j_jars()
    port, password = find_free_port(), secrets.token_hex(12)
    url = f"bolt://127.0.0.1:{port}"

    def set_password():
        with (
            neo4j.GraphDatabase.driver(url, auth=("neo4j", "neo4j")) as driver,
            driver.session(database="system") as session,
        ):
            session.run("ALTER CURRENT USER SET PASSWORD FROM 'neo4j' TO $new", new=password).consume()

    with TemporaryDirectory(prefix="vrd-neo4j-") as name:
        home = Path(name)
        (home / "neo4j.conf").write_text(NEO4J_CONF.format(port=port, cache=heap_mb // 2) + "\n".join(settings))
        main = ["org.neo4j.server.Neo4jCommunity", f"--home-dir={home}", f"--config-dir={home}"]
        command = [java, f"-Xms{heap_mb}m", f"-Xmx{heap_mb}m", "-XX:+UseSerialGC", *jvm_options]
        command += ["-cp", jars / "*", *main]
        startup_errors = (neo4j.exceptions.DriverError, neo4j.exceptions.TransientError)
        with run_server(command, home, set_password, startup_errors, signal.SIGKILL):
            yield {"VRD_NEO4J_URL": url, "VRD_NEO4J_PASSWORD": password}


def find_java():
    if java := shutil.which("java"):
        banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
        if (version := re.search(r'version "(\d+)', banner)) and int(version[1]) == JAVA_VERSION:
            return Path(java).resolve()
    return (install_java() / "bin" / "java").resolve()


def install_java():
    return conda.install_packages(f"openjdk={JAVA_VERSION}", "maven")


def fetch_neo4j_jars():
    """The jars of the Community server and its dependencies, downloaded once from Maven Central."""
    jars = get_cache_directory() / f"neo4j-{NEO4J_VERSION}"
    with FileLock(f"{jars}.lock"):
        if not jars.exists():
            maven, environment = shutil.which("mvn"), None
            if not maven:
                maven = install_java() / "bin" / "mvn"
                environment = os.environ | {"JAVA_HOME": str(find_java().parents[1])}
            with TemporaryDirectory(dir=jars.parent) as name:
                Path(name, "pom.xml").write_text(POM)
                maven_options = ["--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
                run_command([maven, *maven_options], cwd=name, env=environment)
                Path(name, "jars").rename(jars)
    return jars


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def run_command(command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    if process.returncode:
        raise VrdError(f"{command[0]} failed: {(process.stdout + process.stderr)[-1000:]}")


@contextmanager
def run_server(command, home, connect, startup_errors, stop_signal, **options):
    """Start a server, enter the block once `connect` raises none of `startup_errors`, then send `stop_signal`."""
    log = home / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=home, stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(startup_errors):
                connect()
                break
            time.sleep(0.3)
        else:
            raise VrdError(f"{command[0]} did not start: {log.read_text()[-1000:]}")
        yield
    finally:
        server.send_signal(stop_signal)
        server.wait()


def create_neo4j_driver(variables):
    return neo4j.GraphDatabase.driver(variables["VRD_NEO4J_URL"], auth=("neo4j", variables["VRD_NEO4J_PASSWORD"]))


def reset_servers(variables):
    """Delete all data on both servers."""
    with psycopg.connect(variables["VRD_DATABASE_URL"]) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    with create_neo4j_driver(variables) as driver, driver.session() as session:
        session.run("MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS OF 100 ROWS").consume()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), run_postgresql() as sql, run_neo4j() as graph:
        for variable, value in (sql | graph).items():
            print(f"export {variable}={shlex.quote(value)}", flush=True)
        print("Ctrl-C stops the servers and deletes their data.", file=sys.stderr)
        while True:
            time.sleep(3600)
