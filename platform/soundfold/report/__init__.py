"""What a run found, as tables, figures and one page. The dashboards draw with the same figures."""
