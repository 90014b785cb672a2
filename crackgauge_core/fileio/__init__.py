"""Atomic writes, state databases, and tolerant readers for CSV and YAML files that users edit."""
