"""The result model, our result files, and one reader for each foreign format."""
