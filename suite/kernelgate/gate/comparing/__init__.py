"""How two versions are compared: in pairs where they can be replayed, else by stored numbers."""
