"""The steps from a table of text to lesions: labels, exclusions, values and the files of scans."""
