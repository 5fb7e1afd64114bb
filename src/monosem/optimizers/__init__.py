"""Ways to merge several attributions into one."""
