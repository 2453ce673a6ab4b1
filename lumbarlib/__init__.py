"""Grade lumbar spine degeneration from MRI, and judge such models honestly. For research use only."""

__version__ = "0.3.0.dev0"
