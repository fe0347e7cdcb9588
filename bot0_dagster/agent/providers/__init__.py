"""One module for each model provider. `models.providers.PROVIDERS` lists them."""
