"""`report.html`. A module for each section returns blocks, which `page` lays out and exports."""
