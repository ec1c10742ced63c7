"""The sections of the report, each made from whatever the folder holds."""
