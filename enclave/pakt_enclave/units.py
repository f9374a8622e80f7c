"""Fixed-point units, and their text for people."""

from datetime import UTC, datetime

E8 = 10**8
# A size times a price, each in units of 10^-8, is an exact value in units of 10^-16 dollars.
E16_PER_MICRO = 10**10
MICRO = 10**6
CENT = 10**4
BPS = 10**4


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def decimal(value: int, places: int, *, grouped: bool = False) -> str:
    """value ÷ 10^places, without trailing zeros."""
    whole, fraction = divmod(abs(value), 10**places)
    text = f"{whole:{',' * grouped}}.{fraction:0{places}}".rstrip("0").rstrip(".")
    return "-" + text if value < 0 else text


def dollars(micro: int) -> str:
    whole, _, fraction = decimal(abs(micro), 6, grouped=True).partition(".")
    return f"{'-' * (micro < 0)}${whole}{'.' + fraction.ljust(2, '0') if fraction else ''}"


def price(e8: int) -> str:
    return "$" + decimal(e8, 8, grouped=True)


def percent(value: int, *, of: int = BPS) -> str:
    """`of` is the power of ten that stands for 100%."""
    return decimal(value * E8 // of, 6, grouped=True) + "%"


def duration(seconds: int) -> str:
    for unit, size in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= size and seconds % size == 0:
            return counted(seconds // size, unit)
    return counted(seconds, "second")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def micro_up(value_e16: int) -> int:
    return -(-value_e16 // E16_PER_MICRO)


def micro_down(value_e16: int) -> int:
    return value_e16 // E16_PER_MICRO


def usdt(tokens_micro: int) -> str:
    return decimal(tokens_micro, 6, grouped=True) + " USDT"


def date(unix_secs: int) -> str:
    return f"{datetime.fromtimestamp(unix_secs, UTC):%Y-%m-%d %H:%M:%S} UTC"
