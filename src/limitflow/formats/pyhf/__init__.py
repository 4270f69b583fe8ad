"""pyhf's JSON workspaces and patches, which are also what people edit."""
