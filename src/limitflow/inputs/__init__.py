"""Holds the one import path that the manual of version 0.1 showed."""
