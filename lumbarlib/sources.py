"""Where the notebooks, presets and book pages lie: inside an installed wheel, or beside the package in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).parent
ROOT = PACKAGE / "_project" if (PACKAGE / "_project").is_dir() else PACKAGE.parent
CHECKOUT = ROOT if PACKAGE.parent == ROOT else None
NOTEBOOKS = ROOT / "notebooks"
PARAMS = ROOT / "params"
SHIPPED_WEIGHTS = PACKAGE / "localisation" / "level_finder.safetensors"  # of the level finder
