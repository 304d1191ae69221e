"""One module for each claim that nearish makes about itself."""
