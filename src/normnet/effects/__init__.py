"""Tables of effects with confidence intervals, and tariffs.

From the bottom up: `cycles` splits a date into its trend and cycles, and `variables` gives each column its
values and its basis. `objective` is the loss of one output, and `controls` the terms that all effects are
adjusted for. `variance` turns residuals into intervals, and `refit` estimates an effect. `study` holds a
model with its rows, and `table` and `tariff` list the results.
"""

from normnet.effects.table import EffectRow, EffectTable, effects

__all__ = ["EffectRow", "EffectTable", "effects"]
