"""Speed, memory and accuracy, each beside a peer or a limit. Run with `make benchmark`."""
