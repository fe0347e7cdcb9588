"""The `visual` source, which polls an image, a rendered page or the screen."""
