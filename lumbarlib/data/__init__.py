"""A cohort in the RSNA layout: its tables, audit, splits and crops, and the synthetic phantom."""
