"""Choosing configurations: full grids, the budgeted search, and what each will cost."""
