# PostgreSQL and Neo4j for vrd, reachable from this machine only. See docs/servers.md.
name: vrd

services:
  postgresql:
    image: postgres:18
    environment:
      POSTGRES_USER: vrd
      POSTGRES_PASSWORD: ${VRD_NEO4J_PASSWORD:?set it to a password of at least 8 characters, for both servers}
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - postgresql:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=vrd]
      interval: 2s
      retries: 30

  neo4j:
    image: neo4j:2026.10-community
    environment:
      NEO4J_AUTH: neo4j/${VRD_NEO4J_PASSWORD}
      NEO4J_dbms_usage__report_enabled: "false"
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    volumes:
      - neo4j:/data
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:7474"]
      interval: 2s
      retries: 60

volumes:
  postgresql:
  neo4j:
