"""Back-analysis of failed rock wedges, and maps of which wall is next.

Each command is a function here. `__init__.pyi` lists them; they load on first use, to keep start-up short.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
