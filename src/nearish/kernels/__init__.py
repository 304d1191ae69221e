"""The compiled loops. They check no bounds: whatever reaches them has been validated."""
