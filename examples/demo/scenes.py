"""What the demo's cameras see: a drawn yard for each, with a lorry that drives by, and the time."""

import random

COLOURS = ("c8553d", "2f6690", "e0a030", "3a7d60", "8a94a6", "7a4e8c", "d9d4c7")
SKIES = (("35588f", "f2b880"), ("4f8fd0", "d6e9f7"), ("1d2748", "b5628a"), ("5d7fa3", "e9e2cf"))
WIDTH, HEIGHT, GROUND = 960, 540, 400


def scene(name: str, height: int, rate: int, *, caption: bool) -> str:
    """Returns an ffmpeg filter graph. All but the lorry and the caption is drawn once, so it costs little."""
    chance = random.Random(name)
    top, horizon = chance.choice(SKIES)
    sky = f"gradients=s={WIDTH}x{HEIGHT}:r={rate}:c0=0x{top}:c1=0x{horizon}:x0=0:y0=0:x1=0:y1={GROUND}"
    still = f"trim=end_frame=1,format=rgba,{{}},scale=iw*{height}/{HEIGHT}:-2,loop=-1:1,setpts=N/{rate}/TB"
    yard = f"{sky},{still.format(','.join(_yard(chance)))},format=yuv420p"
    lorry = f"color=black@0:s=240x96:r={rate},format=rgba,{still.format(','.join(_lorry(chance)))}"
    drive = f"overlay=x='mod(t*W/9+W*{chance.random():.2f},W+w)-w':y=H*0.75"
    text = f"text='{name}   %{{localtime\\:%T}}':x=h/24:y=h/24:fontsize=h/20:fontcolor=white"
    clock = f",drawtext={text}:box=1:boxcolor=black@0.4:boxborderw={height // 60}" if caption else ""
    return f"{yard}[yard];{lorry}[lorry];[yard][lorry]{drive}{clock}"


def _box(x: int, y: int, width: int, height: int, colour: str) -> str:
    return f"drawbox={x}:{y}:{width}:{height}:0x{colour}:t=fill:replace={int('@' not in colour)}"


def _container(x: int, y: int, width: int, height: int, colour: str) -> list[str]:
    ribs = [_box(rib, y + 5, 3, height - 10, "000000@0.15") for rib in range(x + 8, x + width - 6, 11)]
    return [_box(x, y, width, height, colour), *ribs]


def _yard(chance: random.Random) -> list[str]:
    boxes = [
        _box(x, GROUND - (tall := chance.randrange(60, 190)), 56, tall, "1c2438@0.22") for x in range(0, WIDTH, 60)
    ]
    crane = chance.randrange(380, 600)
    for x, y, width, height in ((0, 110, 12, 290), (240, 110, 12, 290), (-70, 110, 400, 16), (120, 126, 3, 50)):
        boxes.append(_box(crane + x, y, width, height, "252c3d"))
    boxes += _container(crane + 62, 176, 120, 42, chance.choice(COLOURS))
    for x in range(24, WIDTH - 120, 132):
        for level in range(1, chance.randint(1, 3) + 1):
            boxes += _container(x, GROUND - 45 * level, 120, 43, chance.choice(COLOURS))
    boxes += [_box(0, GROUND, WIDTH, 26, "6c7280"), _box(0, GROUND + 26, WIDTH, HEIGHT, "343946")]
    return boxes + [_box(x, 512, 56, 5, "d9d4c7") for x in range(20, WIDTH, 110)]


def _lorry(chance: random.Random) -> list[str]:
    cab = [_box(182, 18, 52, 56, "eef0f4"), _box(206, 26, 28, 20, "2b3a55"), _box(0, 66, 234, 10, "1b1f29")]
    wheels = [_box(x, 72, 24, 20, "0e1016") for x in (14, 44, 140, 198)]
    return [*_container(0, 4, 176, 62, chance.choice(COLOURS)), *cab, *wheels]
