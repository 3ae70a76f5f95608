"""Result folders and the formats of their files."""
