"""Tests of a method on toys: its coverage, its bias and its pulls."""
