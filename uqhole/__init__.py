"""Find out whether a model's epistemic uncertainty can be trusted.

``__init__.pyi`` lists the whole public interface. Its names load on first use, because importing
Lightning takes seconds.
"""

from lazy_loader import attach_stub

from uqhole.core.imports import importing as _importing
from uqhole.version import __version__ as __version__

_imported, __dir__, __all__ = attach_stub(__name__, __file__)
__getattr__ = _importing()(_imported)
