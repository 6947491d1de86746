"""What a table's titles and cells mean: numbers, categories, units, paths and follow-up."""
