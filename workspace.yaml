load_from:
  - python_module: pudl_diff.definitions
