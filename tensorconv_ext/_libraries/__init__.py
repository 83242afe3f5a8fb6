"""One module for each library that needs more than a protocol, with all its quirks."""
