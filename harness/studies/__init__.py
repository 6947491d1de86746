"""The papers' experiments. They share a run's features, folds and cache, but never its folder or leaderboard."""
