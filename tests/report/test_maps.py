import numpy as np
import pandas as pd
import pytest

from helpers.report.drawing import Drawing
from helpers.report.maps import draw_surfaces


def surface(floor, steepness, points):
    places = np.linspace(-1, 1, points)
    losses = floor + steepness * (places[:, None] ** 2 + places**2)
    rows = [("a", f"surface/random/{down}/{across}", loss) for (down, across), loss in np.ndenumerate(losses)]
    drawing = Drawing()
    draw_surfaces(drawing, pd.DataFrame(rows, columns=["method", "metric", "value"]))
    return np.concatenate([path.vertices for path in drawing.panels[0].figure.axes[0].collections[0].get_paths()])


@pytest.mark.parametrize("points", [4, 5])
def test_a_surface_looks_the_same_however_well_the_network_fits(points):
    assert surface(0.01, 0.7, points) == pytest.approx(surface(2, 0.7, points))
    assert not np.array_equal(surface(2, 0.7, points), surface(2, 7, points))
