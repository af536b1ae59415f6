"""CEER: does descending a learned evidence energy beat an ordinary recurrent update?

The entry points of its successor, PCDL, are in `models.ceer.pcdl`.
"""

from .trials import eliminate, intervene, trial

__all__ = ["eliminate", "intervene", "trial"]
