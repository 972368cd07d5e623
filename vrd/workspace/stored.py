"""`Workspace.photos` and `Workspace.models`."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from vrd.scene import SceneGraph
from vrd.services.catalog import StoredModel, list_stored_models
from vrd.services.export import Layout, Table, export_graphs
from vrd.services.photos import PhotoEntry, list_stored_photos, read_stored_graphs
from vrd.services.removal import remove_model, remove_photos
from vrd.services.stores import Store
from vrd.workspace.conversion import PathLike, Paths, build_dataframe, to_names, to_names_or_paths, to_path
from vrd.workspace.validation import validate_arguments

if TYPE_CHECKING:
    from pandas import DataFrame


@validate_arguments
class Photos:
    def __init__(self, store: Store) -> None:
        self._store = store

    def list(self, source: str | None = None) -> DataFrame:
        """List the stored photos. With `source` (a model or dataset), only those that it has a graph of."""
        return build_dataframe(PhotoEntry._fields, list_stored_photos(self._store, source))

    def graphs(self, ids: Iterable[str] | None = None, *, source: str | None = None) -> Iterator[SceneGraph]:
        """Iterate over the stored graphs of `source` (default: the last model used), or only those of `ids`."""
        return read_stored_graphs(self._store, None if ids is None else to_names(ids), source)

    def export(
        self,
        file: PathLike,
        to: Layout | None = None,
        *,
        source: str | None = None,
        table: Table | None = None,
        replace: bool = False,
    ) -> int:
        """Write stored graphs as JSON Lines, COCO, GraphML, CSV or Parquet. Returns their number."""
        return export_graphs(self._store, to_path(file), to, source=source, table=table, replace=replace).graph_count

    def remove(self, photos: Paths, source: str | None = None) -> int:
        """Remove stored photos by id, path or directory, without deleting their files. Returns their number."""
        return remove_photos(self._store, to_names_or_paths(photos), source)


@validate_arguments
class Models:
    def __init__(self, store: Store) -> None:
        self._store = store

    def list(self) -> DataFrame:
        """List the models that were trained in this workspace or whose predictions are stored."""
        return build_dataframe(StoredModel._fields, list_stored_models(self._store))

    def remove(self, name: str) -> int:
        """Remove a model and its predictions, and delete its files if they are in the workspace."""
        return remove_model(self._store, name)
