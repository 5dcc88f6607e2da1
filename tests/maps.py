"""Small maps in SUMO's formats."""

import itertools

UTM_32 = "+proj=utm +zone=32 +ellps=WGS84 +datum=WGS84 +units=m +no_defs"
# On the zone's central meridian, where the easting is 500 km by definition.
ORIGIN_DEGREES = (9.0, 45.0)
LOCATION = f'<location netOffset="-500000.00,-4982950.40" projParameter="{UTM_32}"/>'


def grid_net(size=4, block_m=200, lights=(), location=LOCATION):
    """A square grid of streets from 0,0. `lights` has the column and row of each junction with traffic lights."""
    nodes = list(itertools.product(range(size), repeat=2))
    lines = ["<net>", location, '<edge id=":in" function="internal"><lane id=":in_0" shape="0,0 1,1"/></edge>']
    for (x, y), (dx, dy) in itertools.product(nodes, ((1, 0), (0, 1))):
        if (x + dx, y + dy) in nodes:
            shape = f"{x * block_m},{y * block_m} {(x + dx) * block_m},{(y + dy) * block_m},2.5"
            ends = f'from="{x}/{y}" to="{x + dx}/{y + dy}"'
            lines.append(f'<edge id="{x}{y}{dx}" {ends}><lane id="{x}{y}{dx}_0" shape="{shape}"/></edge>')
    for x, y in nodes:
        kind = "traffic_light" if (x, y) in lights else "priority"
        lines.append(f'<junction id="{x}/{y}" type="{kind}" x="{x * block_m}" y="{y * block_m}"/>')
    return "\n".join([*lines, "</net>"])


def box(x, y, end_x, end_y):
    return [(x, y), (end_x, y), (end_x, end_y), (x, end_y)]


def poly(corners, attributes='type="building"'):
    return f'<poly id="p" {attributes} shape="{" ".join(f"{x!r},{y!r}" for x, y in corners)}"/>'


def shapes(*elements):
    return "\n".join(["<additional>", *elements, "</additional>"])


def blocks(size=4, block_m=200):
    """A building in each block of `grid_net`."""
    corners = itertools.product(range(0, (size - 1) * block_m, block_m), repeat=2)
    return shapes(*(poly(box(x + 15, y + 15, x + block_m - 15, y + block_m - 15)) for x, y in corners))


def written(folder, name, text):
    path = folder / name
    path.write_text(text)
    return str(path)
