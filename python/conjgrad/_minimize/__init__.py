"""`minimize`, its methods and its objectives."""
