"""Every kind of table and file, reduced to named columns of numbers or labels."""

from raphson.tables.columns import Column, Labels, Level, Numbers, Table
from raphson.tables.frames import as_column, open_table
from raphson.tables.options import File

__all__ = ["Column", "File", "Labels", "Level", "Numbers", "Table", "as_column", "open_table"]
