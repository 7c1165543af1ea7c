"""The rock: orientations, surfaces, blocks, joint strength, water and limit equilibrium."""
