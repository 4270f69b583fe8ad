"""What any part of the program may need: errors, files, size limits, threads and options."""
