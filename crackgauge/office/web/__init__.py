"""HTML views of an inventory: a static report file and a local review server."""
