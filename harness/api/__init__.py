"""What `import harness` offers: the commands' own functions, with data frames in place of files."""
