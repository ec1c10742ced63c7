"""One module a step: files in, the science packages called, files out."""
