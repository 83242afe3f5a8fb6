"""check_producer(). It parses the protocols itself, since our readers forgive known faults."""
