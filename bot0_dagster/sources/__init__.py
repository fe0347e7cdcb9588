"""Where events come from. Each source kind is one package, and `registry.py` lists them."""
