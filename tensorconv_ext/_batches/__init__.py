"""Whole samples and images."""
