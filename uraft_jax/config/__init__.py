"""Config parsing: TOML files to tables, tables to frozen dataclasses, and user-defined classes."""
