"""The explorer: a JSON API over a workspace, and its single-page front end in `static/`."""
