"""The two data types, Trace and Measurements, with the file format and interval arithmetic."""
