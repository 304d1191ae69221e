"""How vectors are held: at the stored precision, and as the shorter codes that searches estimate from."""
