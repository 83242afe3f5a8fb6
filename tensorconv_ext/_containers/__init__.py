"""What a container is, for `tree`, `collate` and the arguments and results of `wrap`."""
