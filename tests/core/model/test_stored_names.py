"""`StoredStep`: the mapping between Python names and the names in a model file."""

from dataclasses import dataclass

from bandfold.core.model.step import Step
from bandfold.core.model.stored_names import StoredStep


def test_stored_names_are_independent_of_python_names():
    @dataclass(frozen=True, eq=False)
    class RenamedStep(Step):
        class_count: int

    stored_step = StoredStep(kind="winner", step_type=RenamedStep, field_names=("classes",))
    step = stored_step.create_step({"classes": 3})
    assert step.class_count == 3
    assert stored_step.get_field_values(step) == {"classes": 3}
