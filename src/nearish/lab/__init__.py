"""Tools that study an index from outside, through its public interface."""
