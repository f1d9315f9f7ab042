"""The extension, argument checks, results and stored formats."""
