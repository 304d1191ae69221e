"""An index over HTTP. Its modules need the `serve` extra, and `running.serve` starts it."""
