"""Which of two sessions came first, as far as their labels say."""

import re

_FIRST = re.compile(r"base(line)?|bl|bsl|initial|screen(ing)?|test")
_BEFORE = re.compile(r"(pre|before).*")
_AFTER = re.compile(r"(post|after|follow|fu|retest|final|end).*")
_NUMBER = re.compile(r"\d+")


def plain_label(session: str) -> str:
    """The same for ``ses-01``, ``01`` and ``1``."""
    return _NUMBER.sub(lambda number: str(int(number[0])), session.casefold().removeprefix("ses-"))


def comes_before(one: str, other: str) -> bool:
    """Whether the labels show that ``one`` is the earlier. If they show nothing, it is false both ways."""
    one, other = (label.casefold().removeprefix("ses-") for label in (one, other))
    if _NUMBER.sub("#", one) == _NUMBER.sub("#", other):
        ours, theirs = _NUMBER.findall(one), _NUMBER.findall(other)
        # A date sorts as a number only if the year comes first.
        if any(len(number) == 8 and not _starts_with_year(number) for number in ours + theirs):
            return False
        return list(map(int, ours)) < list(map(int, theirs))
    if _FIRST.fullmatch(one):
        is_early = _FIRST.fullmatch(other) or _BEFORE.fullmatch(other)
        return not is_early and bool(_AFTER.fullmatch(other) or _NUMBER.search(other))
    return bool(_BEFORE.fullmatch(one) and _AFTER.fullmatch(other))


def _starts_with_year(date: str) -> bool:
    return bool(re.fullmatch(r"(1[89]|2\d)\d\d(0[1-9]|1[0-2])[0-3]\d", date))
