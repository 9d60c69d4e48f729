"""One module for each command. It takes resolved options, and returns results without printing."""
