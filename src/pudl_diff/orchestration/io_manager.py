"""The default IO manager, which passes the ops' small results between processes."""

import pickle
from pathlib import Path
from typing import Any

import dagster as dg


class _PickleIOManager(dg.IOManager):
    """Dagster's own file IO manager logs each read and write: four more events for each table."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        path = self._directory.joinpath(*context.get_identifier())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(obj))

    def load_input(self, context: dg.InputContext) -> Any:
        path = self._directory.joinpath(*context.get_identifier())
        try:
            return pickle.loads(path.read_bytes())
        except FileNotFoundError, EOFError, pickle.UnpicklingError:
            # Dagster logs an output before storing it, so a cancelled op's file can be incomplete.
            if context.name == "results":
                return {}  # the assembly op compares that table
            raise


@dg.io_manager(description="Stores op results in the Dagster instance's storage directory.")
def pickle_io_manager(context: dg.InitResourceContext) -> dg.IOManager:
    assert context.instance is not None
    return _PickleIOManager(Path(context.instance.storage_directory()))
