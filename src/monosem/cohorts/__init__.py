"""Files become cohorts, and cohorts become text with each field's span."""
