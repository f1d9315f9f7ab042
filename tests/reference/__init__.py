"""The textbook algorithms in plain NumPy. The core is tested against them."""
