"""The `feed` source, which polls RSS, Atom and JSON feeds."""
