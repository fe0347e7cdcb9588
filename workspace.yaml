load_from:
  - python_module:
      module_name: bot0_dagster.definitions
      # The cursor mirror knows the sensors by this name.
      location_name: bot0
