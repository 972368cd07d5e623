"""The evaluation tasks. The CLI imports this module at startup, so it must have no slow imports."""

from enum import StrEnum


class Task(StrEnum):
    GRAPH = "graph"
    ACCURACY = "accuracy"
    PREDICATE = "predicate"
    PHRASE = "phrase"
    RELATIONSHIP = "relationship"
    PREDCLS = "predcls"
    SGCLS = "sgcls"
    SGDET = "sgdet"

    @classmethod
    def from_protocol(cls, protocol: str, detect: bool = False) -> Task:
        """The standard task for a dataset with this `protocol`: on the annotated objects or, with `detect`, others."""
        if detect:
            return cls.RELATIONSHIP if protocol == "vrd" else cls.SGDET
        return {"accuracy": cls.ACCURACY, "vrd": cls.PREDICATE, "visual-genome": cls.PREDCLS}[protocol]

    @property
    def gives_boxes(self) -> bool:
        """Whether the annotated boxes are an input of the model."""
        return self not in (Task.GRAPH, Task.PHRASE, Task.RELATIONSHIP, Task.SGDET)

    @property
    def gives_labels(self) -> bool:
        """Whether the annotated labels are an input of the model."""
        return self.gives_boxes and self is not Task.SGCLS
