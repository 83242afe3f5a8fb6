"""TVM. Its modules are imported one by one, as they are needed."""
