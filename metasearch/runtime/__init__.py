"""What a design needs in order to run. Standard library only: every export carries these files."""
