"""Running ONNX graphs on the CPU."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vrd.vision.pretrained.loading_errors import wrap_loading_errors
from vrd.vision.pretrained.thread_pool import get_thread_count

WEIGHT_PREFIX = "weights."


class OnnxSession:
    """A picklable, thread-safe ONNX Runtime session: single-threaded in a pool worker, and on all cores elsewhere.

    `source` is a graph's file or content, which is loaded on the first call. `name` identifies it in error messages.
    `weights` are for a graph from `export_graph`, which has none of its own.
    """

    def __init__(self, source: Path | bytes, name: str = "", weights: Mapping[str, NDArray[Any]] | None = None) -> None:
        self.source, self.name = source, name or (str(source) if isinstance(source, Path) else "in memory")
        self._weights = {key: array.astype(np.float32, copy=False) for key, array in (weights or {}).items()}
        self._sessions: dict[int, Any] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self.name, self._weights)

    def __call__(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """The graph's outputs, in order. Entries of `inputs` that the graph does not use are ignored."""
        session = self._get_session(get_thread_count())
        names = (node.name for node in session.get_inputs())
        values = {
            name: inputs[name] if name in inputs else self._weights[name.removeprefix(WEIGHT_PREFIX)] for name in names
        }
        return list(session.run(None, values))

    def _get_session(self, thread_count: int) -> Any:
        import onnxruntime

        with self._lock:
            if thread_count not in self._sessions:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads, options.log_severity_level = thread_count, 3
                # Idle threads must not spin after a run, because other sessions and libraries use the same cores.
                options.add_session_config_entry("session.force_spinning_stop", "1")
                with wrap_loading_errors("ONNX graph", self.name):
                    session = onnxruntime.InferenceSession(self.source, options, ["CPUExecutionProvider"])
                self._sessions[thread_count] = session
            return self._sessions[thread_count]
