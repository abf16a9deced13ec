"""Work on the file system that several services share. `folders` makes changes to a folder durable."""
