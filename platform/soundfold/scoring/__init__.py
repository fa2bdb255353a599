"""Metrics, their aggregation and the comparison of variants."""
