"""What every adapter that starts another program shares: its process tree, its folder and its verdict."""
