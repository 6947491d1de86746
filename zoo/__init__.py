"""The entries: each folder holds one method, except `common`, which holds their shared code."""
