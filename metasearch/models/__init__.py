"""Models, and the one gateway through which every call to them passes."""
