"""The order of steps, the config file, resuming and executors."""
