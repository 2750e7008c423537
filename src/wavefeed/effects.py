"""The effects as classes. Each takes the parameters of its spec, and prints as that spec.

Example:
    >>> print(OneOf([Gain(db=(0, -6, 3)), Lowpass(cutoff="3000~500")], p=0.5))
    one_of[gain[db=0:-6~3],lowpass[cutoff=3000~500],p=0.5]
"""

from wavefeed.augment import *  # noqa: F403
from wavefeed.augment import __all__ as __all__
