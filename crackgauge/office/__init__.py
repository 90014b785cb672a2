"""Office workflows: grading, exports, the report, review and reprocessing."""
