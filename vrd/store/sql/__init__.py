"""The SQL store: tables, engines and bulk operations."""
