"""The definition of each feature that aggregates a child table."""

from typing import NamedTuple

# The length of the last window, which exceeds any span of ticks and is exact as a float.
UNBOUNDED_WINDOW = 2.0**52


class Level(NamedTuple):
    """Selects the rows in which `column` has the level `key`, or contains it as a word."""

    column: str
    key: str
    is_word: bool = False


class Quantity(NamedTuple):
    """A numeric column, in the rows that have `level`, or else in all."""

    column: str
    level: Level | None
    scale: tuple[float, ...]  # The fields of its `FixedPointScaler`.


class RelatedFeature(NamedTuple):
    name: str  # Shown to the user.
    statistic: str  # An attribute of `EventStatistics` or `LevelStatistics`, or "distinct".
    window: int  # An index into the window lengths.
    source: Quantity | Level | str | None = None  # A column for "distinct"; None for all rows.

    @property
    def level(self) -> Level | None:
        source = self.source.level if isinstance(self.source, Quantity) else self.source
        return source if isinstance(source, Level) else None

    @property
    def columns(self) -> list[str]:
        sources = filter(None, [self.source, self.level])
        return [source if isinstance(source, str) else source.column for source in sources]
