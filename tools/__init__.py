"""Scripts for maintainers. Importing this package makes the checkout importable as `bandfold`."""

import importlib.util
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def _import_checkout_as_bandfold() -> None:
    spec = importlib.util.spec_from_file_location(
        "bandfold", ROOT / "__init__.py", submodule_search_locations=[str(ROOT)]
    )
    if spec and spec.loader and "bandfold" not in sys.modules:
        sys.modules["bandfold"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["bandfold"])


_import_checkout_as_bandfold()
