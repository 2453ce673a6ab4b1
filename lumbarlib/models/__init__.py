"""The eight model families: what a configuration is, and the network that it describes."""
