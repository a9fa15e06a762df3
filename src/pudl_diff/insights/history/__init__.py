"""The series of builds that travels with the reports. docs/history.md describes it."""
