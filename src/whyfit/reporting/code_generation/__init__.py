"""Python source and command-line options that reproduce fixes, repairs and plans."""
