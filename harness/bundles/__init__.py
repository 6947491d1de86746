"""Weight bundles, their cards, and the Hugging Face hub."""
