"""The recipe of the default shape model: generated objects and real scans."""
