"""Finds the count at which a test turns from true to false, with few tries, since each is a run of the planner."""

from collections.abc import Callable, Iterable


def last_true(holds: Callable[[int], bool], low: int, high: int, guesses: Iterable[int] = ()) -> int:
    """Returns a count for which the test holds and for whose successor it does not.

    It must hold for `low` and not for `high`, and neither is tried. The guesses are tried first.
    """
    untried = iter(guesses)
    while high - low > 1:
        count = next((guess for guess in untried if low < guess < high), (low + high) // 2)
        low, high = (count, high) if holds(count) else (low, count)
    return low
