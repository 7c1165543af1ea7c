"""The one loop: which runs to make, where to make them, what is kept, and when to stop."""
