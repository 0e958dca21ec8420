"""What is predicted: one class a row, numbers, or several labels. Each is a `Task`, with a line in `TASKS`."""

import warnings
from typing import Any

from metricknn.data.tasks.classification import Classification
from metricknn.data.tasks.multilabel import Multilabel
from metricknn.data.tasks.regression import Regression
from metricknn.data.tasks.task import Task
from metricknn.data.validation import check_choice

__all__ = ["TASKS", "Classification", "Multilabel", "Regression", "Task", "read_targets", "task_named"]

TASKS: dict[str, type[Task]] = {kind.name: kind for kind in (Classification, Regression, Multilabel)}


def task_named(name: str | None) -> type[Task]:
    """The kind of task with this name. None stands for classification."""
    return TASKS[check_choice("task", name or Classification.name, TASKS)]


def read_targets(labels: Any, task: str | None, name: str = "labels", *, rows: int | None = None) -> Task:
    """A user's labels as the task of that name. If none is named, labels that look measured get a warning."""
    if isinstance(labels, Task):
        if task is not None and task_named(task).name != labels.name:
            raise ValueError(f"the labels were read for {labels.name}, not {task}; give `task` when loading them")
        return labels
    if task is not None:
        return task_named(task).read(labels, name, rows)
    classes = Classification.read(labels, name, rows)
    if classes.look_measured:
        warnings.warn(
            f"the labels are {len(classes.classes):,} different numbers, and each counts as a class; "
            'to predict numbers, give `task="regression"`',
            stacklevel=4,
        )
    return classes
