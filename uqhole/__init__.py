"""Find out whether a model's epistemic uncertainty can be trusted.

``__init__.pyi`` lists the whole public interface. Its names load on first use, because importing
Lightning takes seconds.
"""

import sys
from importlib import import_module
from types import ModuleType

from lazy_loader import attach_stub

from uqhole.version import __version__ as __version__

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        # Importing the subpackage `audit` would put it in the place of the function `audit`.
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[object, ...]:
        return import_module, (__name__,)  # as cloudpickle sends any other module that a class reads


sys.modules[__name__].__class__ = _Package
