"""One module for each section of the report. Each gives blocks, which the page and the manuscript share."""
