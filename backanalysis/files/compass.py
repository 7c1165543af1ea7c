"""Bearings and dips as they are written in a field book. Each reader raises ValueError with the cause."""

import re

_ROSE = "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW"
POINTS = {name: 22.5 * index for index, name in enumerate(_ROSE.split())}

_NUMBER = r"[+-]?\d+(?:[.,]\d+)?"
_QUADRANT = re.compile(rf"([NESW]) *({_NUMBER}) *([NESW])")
_LETTERED = re.compile(rf"({_NUMBER}) *([NESW]{{1,3}})?")
_PAIR = re.compile(
    rf"([NESW] *{_NUMBER} *[NESW]|{_NUMBER})(?:, |[/ ;]|(?<=[NESW]),)[/ ]*({_LETTERED.pattern})"
)


def _tidy(text: str) -> str:
    return re.sub("[°º]", "", text).upper().strip()


def _turn(start: float, end: float) -> float:
    return (end - start + 180) % 360 - 180


def bearing(text: str) -> float:
    """An azimuth, or a quadrant bearing such as N15E, N 10 W or E30N."""
    tidy = _tidy(text)
    if re.fullmatch(_NUMBER, tidy):
        return float(tidy.replace(",", "."))
    if found := _QUADRANT.fullmatch(tidy):
        turn, angle = _turn(POINTS[found[1]], POINTS[found[3]]), float(found[2].replace(",", "."))
        if abs(turn) == 90 and 0 <= angle <= 90:
            return (POINTS[found[1]] + angle * turn / 90) % 360
    raise ValueError(f"{text!r:.40} is not a bearing, such as 105 or N15E")


def lettered_dip(text: str) -> tuple[float, str]:
    """The angle of a dip such as 65 or 65SE, and its letters if it has any."""
    if not (found := _LETTERED.fullmatch(_tidy(text))):
        raise ValueError(f"{text!r:.40} is not a dip, such as 65 or 65SE")
    return float(found[1].replace(",", ".")), found[2] or ""


def split_pair(text: str) -> tuple[str, str] | None:
    """The two halves of a cell such as 65/105, N15E/65E or 045 61S."""
    found = _PAIR.fullmatch(_tidy(text))
    return (found[1], found[2]) if found else None


def direction_towards(strike: float, letters: str) -> float:
    """The dip direction on the side of the strike to which the letters point."""
    if letters.upper() not in POINTS:
        raise ValueError(f"{letters!r:.40} is not a compass point")
    turn = _turn(strike, POINTS[letters.upper()])
    if abs(turn) % 180 == 0:
        raise ValueError(f"a plane that strikes {strike:03.0f} cannot dip to the {letters}, along its strike")
    return strike + (90 if turn > 0 else -90)
