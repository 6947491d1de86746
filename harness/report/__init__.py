"""Turns results into what people read: the leaderboard, Markdown, the calculator and the report's document."""
