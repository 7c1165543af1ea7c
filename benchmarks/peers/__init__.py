"""The general routes that the engine is timed against, on the same meshes and contacts."""
