"""The brightness of a spine at any point, painted structure by structure from the outside in."""

from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import gaussian_filter

from lumbarlib.data.phantom.spine import Spine

# Relative signal on (T1, T2) spin-echo images.
_SIGNAL = {
    "fat": (0.95, 0.78),
    "muscle": (0.28, 0.17),
    "viscera": (0.38, 0.34),
    "vessel": (0.12, 0.06),
    "marrow": (0.55, 0.40),
    "cortex": (0.09, 0.06),
    "annulus": (0.24, 0.10),
    "nucleus": (0.32, 0.72),
    "ligament": (0.32, 0.20),
    "csf": (0.15, 1.00),
    "nerve": (0.36, 0.27),
}
_ROOTS = np.array([(0.18, 0.62), (0.42, 0.45), (0.66, 0.15), (0.2, 0.15), (0.48, -0.1), (0.7, -0.35)], np.float32)
_Value = np.ndarray | float


@dataclass
class _Canvas:
    """Points in spine coordinates, and their signal so far. Edges are blurred over `edge_mm`."""

    u: np.ndarray
    v: np.ndarray
    s: np.ndarray
    grain: np.ndarray
    weighting: int
    edge_mm: float
    signal: np.ndarray = field(init=False)

    def oval(self, a: _Value, b: _Value, radius_a: _Value, radius_b: _Value) -> np.ndarray:
        """Approximate depth inside an ellipse, in millimetres; negative outside."""
        return (1 - np.sqrt((a / radius_a) ** 2 + (b / radius_b) ** 2)) * np.minimum(radius_a, radius_b, dtype="f4")

    def paint(self, tissue: str, depth_mm: np.ndarray, grain: float = 0.0, opacity: _Value = 1.0) -> None:
        cover = np.clip(depth_mm / self.edge_mm + 0.5, 0, 1) * opacity
        self.signal += cover * (_SIGNAL[tissue][self.weighting] * (1 + grain * self.grain) - self.signal)

    def bone(self, depth_mm: np.ndarray) -> None:
        self.paint("cortex", depth_mm)
        self.paint("marrow", depth_mm - 1.1, grain=0.07)


class Tissue:
    """Samples one spine. Every series of a study is drawn from it, so their planes agree in patient space."""

    def __init__(self, spine: Spine) -> None:
        self.spine = spine
        smooth = gaussian_filter(spine.texture.astype("f4").repeat(2, 0).repeat(2, 1).repeat(2, 2), 2.4, mode="wrap")
        self._texture = smooth / smooth.std()

    def _noise(self, u: np.ndarray, v: np.ndarray, s: np.ndarray, cell_mm: tuple[float, float, float]) -> np.ndarray:
        i, j, k = ((axis / cell + 1024).astype(np.int32) & 63 for axis, cell in zip((u, v, s), cell_mm, strict=True))
        return self._texture.take((i << 12) | (j << 6) | k)

    def signal(self, points_mm: np.ndarray, t2: bool, edge_mm: float) -> np.ndarray:
        """Noise-free signal, about 0 to 1, at (..., 3) float32 patient millimetres."""
        u, v, s = self.spine.patient_to_spine(points_mm)
        body = _Canvas(u, v, s, self._noise(u, v, s, (0.6, 0.6, 2.0)), int(t2), edge_mm)
        self._trunk(body)
        near = (np.abs(u) < 34) & (v > -42) & (v < 52)
        u, v, s = u[near], v[near], s[near]
        column = _Canvas(u, v, s, self._noise(u, v, s, (0.6, 0.6, 0.6)), int(t2), edge_mm)
        column.signal = body.signal[near]
        self._column(column)
        body.signal[near] = column.signal
        return body.signal

    def _trunk(self, c: _Canvas) -> None:
        side, fat_mm = np.abs(c.u), self.spine.fat_mm
        c.signal = np.zeros_like(c.u)
        trunk = c.oval(c.u * side / 175, c.v + 45, 175.0, 95.0 + fat_mm)
        c.paint("fat", trunk, grain=0.04)
        c.paint("muscle", trunk - fat_mm, grain=0.12)
        cavity = np.minimum(trunk - fat_mm - 12, c.u**2 / 450 - c.v - 2)
        c.paint("fat", cavity, grain=0.05, opacity=0.85)
        bowel = self._noise(c.u, c.v, c.s, (1.5, 1.5, 1.5))
        c.paint("viscera", np.minimum(np.minimum(4 * bowel + 2, cavity), -c.oval(c.u, c.v + 12, 68.0, 46.0)), 0.2)
        c.paint("fat", np.minimum(c.grain - 1.1, np.minimum(c.v - 12, trunk)), opacity=0.45)  # marbling
        c.paint("muscle", c.oval(side - 41, c.v + 14, 16.0, 19.0), grain=0.1)  # psoas
        c.paint("vessel", np.minimum(c.oval(side - 11, c.v + 46, 8.5, 8.0), c.s + 55))

    def _column(self, c: _Canvas) -> None:
        spine, side = self.spine, np.abs(c.u)
        disc = np.searchsorted((spine.disc_s_mm[1:] + spine.disc_s_mm[:-1]) / -2, -c.s)
        above = c.s - spine.disc_s_mm[disc]
        half_height, water = (spine.disc_height_mm / 2).astype("f4")[disc], spine.disc_water.astype("f4")[disc]
        narrowing = np.pad(spine.narrowing, ((0, 0), (2, 1))).astype("f4")
        right = (c.u < 0).astype(np.intp)
        at_disc = np.exp(-((above / 7.5) ** 2))
        canal, foramen = narrowing[0, disc] * at_disc, narrowing[1 + right, disc]
        recess = narrowing[3 + right, disc] * at_disc
        sacral = np.clip((spine.disc_s_mm[6] - 8 - c.s) / 65, 0, 0.9)

        # Posterior elements, then the fat of the canal and the foramina.
        c.bone(np.minimum(c.oval(above - 6, c.v - 33, 10.0, 15.0), 3.5 - side))
        c.bone(np.minimum(c.oval(c.u, c.v - 6, 23.0, 19.0), np.maximum(np.abs(above + 2) - 9, 7 - np.abs(c.v - 19))))
        c.paint("ligament", np.minimum(c.oval(c.u, c.v - 9, 17.0, 14.0), 9 - np.abs(above)), grain=0.1)
        facet = c.oval(side - 19, c.v - 17, 8.0 + 1.5 * recess, 7.5)
        c.bone(np.minimum(facet, 13 - np.abs(above)))
        c.paint("cortex", np.minimum(np.minimum(facet, 9 - np.abs(above)), 0.7 - np.abs(side - c.v - 2)))
        c.paint("fat", c.oval(c.u, c.v - 8.5 + 2 * canal, 12.5 - 5.5 * canal, 11.0 - 6.5 * canal))
        c.paint("ligament", np.minimum(c.oval(above - 4, c.v - 5, 12.5, 7.0), 7.5 - np.abs(side - 19)))
        outlet = c.v - 5 + 0.45 * (side - 18.5)  # the foramen runs forwards and outwards
        opening = c.oval(above - 5 - 2.5 * foramen, outlet, 10.0 - 7.6 * foramen, 5.8 - 4.4 * foramen)
        c.paint("fat", np.minimum(opening, np.minimum(side - 12.5, (32 - side) / 5)))
        exiting = c.oval(above - 8 + 0.25 * (side - 18.5), outlet, 2.9 - 0.9 * foramen, 2.4 - 0.9 * foramen)
        c.paint("nerve", np.minimum(exiting, np.minimum(side - 12, 30 - side)))

        # Vertebral bodies with a waist, and discs that bulge where the canal or a recess is narrow.
        taper = 1 - 0.8 * sacral
        waist = 1.6 * (1 - at_disc)
        flat_u = c.u * np.sqrt(side / 24)
        wall = c.oval(flat_u, c.v + 17 * taper, 25 - waist, (17 - 0.5 * waist) * taper)
        c.bone(wall)
        bulge = 0.8 + 3.2 * canal + 1.8 * recess * np.exp(-(((side - 8.5) / 4) ** 2))
        c.paint("cortex", np.minimum(wall, half_height + 1.1 - np.abs(above)))
        c.paint("annulus", np.minimum(wall + bulge, half_height - np.abs(above)), grain=0.1)
        c.paint("nucleus", np.minimum(wall - 4.5, half_height - 1.3 - np.abs(above)) / 3, 0.1, opacity=water)

        # The thecal sac with its roots, and the recesses with the traversing roots.
        width, depth = (9.0 - 4.2 * canal) * (1 - sacral), (7.2 - 5.4 * canal) * (1 - sacral)
        v = c.v - 8.3 + 0.8 * canal
        c.paint("ligament", np.minimum(c.oval(side - 9.8, c.v - 6.5, 4.6, 5.5), 8 * recess - 1.2))
        pocket = c.oval(side - 8.5, c.v - 4.2, 4.3 - 1.8 * recess, 3.7 - 3.4 * recess)
        c.paint("csf", np.minimum(pocket, 12 - np.abs(above + 2)), opacity=0.9)
        traversing = c.oval(side - 9, c.v - 4, 1.5, 1.5 - 0.7 * recess)
        c.paint("nerve", np.minimum(traversing, 12 - np.abs(above + 2)))
        sac = c.oval(c.u, v, width, depth)
        c.paint("cortex", sac + 0.5, opacity=0.6)
        c.paint("csf", sac)
        roots = np.min([(side - a * width) ** 2 + (v - b * depth) ** 2 for a, b in _ROOTS], axis=0)
        c.paint("nerve", np.minimum(0.95 - np.sqrt(roots), sac), opacity=0.85)
        conus = np.clip((c.s - spine.disc_s_mm[2] - 5) / 7, 0, 4)
        c.paint("nerve", conus - np.sqrt(c.u**2 + v**2) - 0.6)
