"""What the rules of the workflow do. Each is one function of a `Job`."""
