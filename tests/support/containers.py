"""Containers as users write them."""

import collections.abc


class Wrapper(collections.abc.MutableMapping):
    """A shallow copy of it shares its items."""

    def __init__(self, label, **items):
        self.label, self.held = label, items

    def __getitem__(self, key):
        return self.held[key]

    def __setitem__(self, key, value):
        self.held[key] = value

    def __delitem__(self, key):
        del self.held[key]

    def __iter__(self):
        return iter(self.held)

    def __len__(self):
        return len(self.held)
