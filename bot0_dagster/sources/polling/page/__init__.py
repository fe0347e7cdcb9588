"""The `page` and `browser` sources, which poll the text of a web page."""
