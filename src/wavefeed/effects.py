"""The effects as classes. Each takes the parameters of its spec, and prints as that spec.

Example:
    >>> print(OneOf([Gain(db="-6..0"), Lowpass(cutoff="2500..3500")], p=0.5))
    one_of[gain[db=-6..0],lowpass[cutoff=2500..3500],p=0.5]
"""

from wavefeed.augment import *  # noqa: F403
from wavefeed.augment import __all__ as __all__
