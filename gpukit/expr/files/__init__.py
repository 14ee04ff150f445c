"""The files that people have: lists of expressions and tables of measurements in, a table of results out."""
