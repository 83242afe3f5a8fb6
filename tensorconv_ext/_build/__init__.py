"""Finds, builds and loads the compiled module. setup.py uses the same recipe.

Nothing here imports the rest of the package, which needs that module.
"""
