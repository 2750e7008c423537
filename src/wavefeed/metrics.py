"""Scores of a separated signal against its reference, in decibels. docs/separation.md has the rules for silence.

Each takes arrays or tensors of one shape: samples, channels × samples, or sources × channels × samples. The last gives
a score for each source. Tensors give tensors on their device.
"""

from wavefeed.evaluate.bss_eval import bss_eval
from wavefeed.evaluate.ratios import framewise_sdr, global_sdr, sdr, si_sdr

__all__ = ["bss_eval", "framewise_sdr", "global_sdr", "sdr", "si_sdr"]
