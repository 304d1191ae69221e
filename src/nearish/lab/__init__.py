"""Tools that study indexes: `compare`, `nearish bench` and the demo."""
