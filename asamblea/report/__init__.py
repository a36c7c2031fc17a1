"""The HTML report, and the chart code that it shares with the service's page."""
