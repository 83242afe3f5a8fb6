"""Runs test suites that others wrote for real GPUs. See scripts/test-outside-suites."""
