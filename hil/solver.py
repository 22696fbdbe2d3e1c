"""power-grid-model, called again and again on the same arrays. Only this module imports it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray
from power_grid_model import (
    CalculationMethod,
    CalculationType,
    ComponentType,
    PowerGridModel,
    initialize_array,
)
from power_grid_model.errors import IterationDiverge, MaxIterationReached, SparseMatrixError

Columns = dict[str, dict[str, NDArray[Any]]]  # by component, then by attribute

_SETTINGS: dict[str, Any] = {
    "symmetric": True,
    "calculation_method": CalculationMethod.iterative_current,  # it factorises once for all solves
    "error_tolerance": 1e-10,
    "max_iterations": 300,
    "threading": -1,
}


class Solver:
    """`run` reads the arrays of `inputs` and fills those of `outputs`."""

    def __init__(
        self, rows: Mapping[str, Sequence[Mapping[str, float]]], inputs: Columns, outputs: Columns
    ) -> None:
        components: dict[Any, Any] = {}
        for kind, table in rows.items():
            if table:
                array = components[kind] = initialize_array("input", kind, len(table))
                for column in table[0]:
                    array[column] = [row[column] for row in table]
        self._model = PowerGridModel(components)
        self._inputs = {
            ComponentType(kind): {"id": components[kind]["id"].copy(), **columns}
            for kind, columns in inputs.items()
            if kind in components
        }
        self._outputs = {
            ComponentType(kind): columns for kind, columns in outputs.items() if kind in components
        }
        try:
            self._calculate = self._bind()
            self.run()
        except (ImportError, AttributeError, TypeError):  # a release whose inner names have moved
            self._calculate = self._calculate_publicly

    def run(self) -> bool:
        """False if the flow does not converge."""
        try:
            self._calculate()
        except (IterationDiverge, MaxIterationReached, SparseMatrixError):
            return False
        return True

    def _calculate_publicly(self) -> None:
        self._model.update(update_data=self._inputs)
        wanted = {kind: list(columns) for kind, columns in self._outputs.items()}
        result = self._model.calculate_power_flow(output_component_types=wanted, **_SETTINGS)
        for kind, columns in self._outputs.items():
            for column, array in columns.items():
                array[:] = result[kind][column]

    def _bind(self) -> Callable[[], None]:
        """The public calls describe every array to the C library anew, which takes longer than solving."""
        from power_grid_model._core import data_handling, error_handling, power_grid_core

        core, model = power_grid_core.get_power_grid_core, self._model
        options = model._options(calculation_type=CalculationType.power_flow, **_SETTINGS)
        inputs = data_handling.prepare_update_view(self._inputs)
        output_type = data_handling.get_output_type(
            calculation_type=CalculationType.power_flow, symmetric=True
        )
        outputs = data_handling.prepare_output_view(self._outputs, output_type)
        no_batch = power_grid_core.ConstDatasetPtr()

        def calculate() -> None:
            library = core()  # each thread has its own
            library.update_model(model._model, inputs.get_dataset_ptr())
            error_handling.assert_no_error()
            library.calculate(model._model, options.opt, outputs.get_dataset_ptr(), no_batch)
            error_handling.assert_no_error()

        return calculate
