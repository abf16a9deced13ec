"""Tone-maps HDR to BT.709 through a table of colours, since many builds of ffmpeg lack the filters that can."""

from array import array
from functools import cache
from itertools import product
from math import exp
from pathlib import Path

PQ, HLG = "smpte2084", "arib-std-b67"

_POINTS = 33
_WHITE_NITS = 203  # the reference white of ITU-R BT.2408
_PEAK_NITS = 1000
_KNEE = 0.5  # light below this part of white is kept as it is
_BT2020_TO_BT709 = ((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187))
_LUMINANCE = (0.2627, 0.6780, 0.0593)


def tone_mapping(transfer: str) -> list[str]:
    """Returns the filters that make SDR of a picture. They read the file that `write_table` writes."""
    return [
        *("scale=in_color_matrix=bt2020", "format=gbrp16le", f"lut3d={transfer}.cube"),
        *("scale=out_color_matrix=bt709:out_range=tv", "format=yuv420p"),
        "setparams=range=tv:colorspace=bt709:color_primaries=bt709:color_trc=bt709",
        *(f"sidedata=delete:type={kind}" for kind in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL")),
    ]


def write_table(folder: Path, transfer: str) -> None:
    """Writes the table for PQ or HLG in the .cube format."""
    table = _table(transfer)
    rows = (f"{table[at]:.5f} {table[at + 1]:.5f} {table[at + 2]:.5f}\n" for at in range(0, len(table), 3))
    (folder / f"{transfer}.cube").write_text(f"LUT_3D_SIZE {_POINTS}\n{''.join(rows)}")


@cache
def _table(transfer: str) -> "array[float]":
    levels = [(_pq_nits if transfer == PQ else _hlg_scene_light)(point / (_POINTS - 1)) for point in range(_POINTS)]
    table = array("f")
    for blue, green, red in product(levels, repeat=3):
        gain = 1 / _WHITE_NITS
        if transfer == HLG:  # the display's own gamma of 1.2
            gain *= _PEAK_NITS * (_LUMINANCE[0] * red + _LUMINANCE[1] * green + _LUMINANCE[2] * blue) ** 0.2
        light = [max(0.0, gain * (r * red + g * green + b * blue)) for r, g, b in _BT2020_TO_BT709]
        # One factor for all three keeps the hue.
        factor = _rolled_off(top) / top if (top := max(light)) > _KNEE else 1
        table.extend((factor * each) ** (1 / 2.4) for each in light)
    return table


def _rolled_off(light: float) -> float:
    """Compresses all light above the knee into what is left below SDR's white, with no corner and no clipping."""
    over = (light - _KNEE) / (1 - _KNEE)
    return _KNEE + (1 - _KNEE) * over / (1 + over)


def _pq_nits(signal: float) -> float:
    power = signal ** (32 / 2523)
    return float(10_000 * (max(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305))


def _hlg_scene_light(signal: float) -> float:
    return signal**2 / 3 if signal <= 1 / 2 else (exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
